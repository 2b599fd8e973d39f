package service

import (
	"crypto/tls"
	"errors"
	"fmt"
	"sync"
	"time"
)

// certificateReload is how soon a renewed certificate is in use.
const certificateReload = time.Minute

func (o *serveOptions) loadTLS() error {
	if o.tlsCert == "" && o.tlsKey == "" {
		return nil
	}
	if o.tlsCert == "" || o.tlsKey == "" {
		return errors.New("--tls-cert and --tls-key go together")
	}
	first, err := tls.LoadX509KeyPair(o.tlsCert, o.tlsKey)
	if err != nil {
		return fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	var mu sync.Mutex
	current := &first
	loaded := time.Now()
	o.tls = &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(loaded) > certificateReload {
			loaded = time.Now()
			if renewed, err := tls.LoadX509KeyPair(o.tlsCert, o.tlsKey); err == nil {
				current = &renewed
			} else {
				o.logger.Warn("keeping the TLS certificate in use", "error", err)
			}
		}
		return current, nil
	}}
	return nil
}
