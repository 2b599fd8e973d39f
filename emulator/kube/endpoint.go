package kube

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/windlass/windlass/emulator/kube/apiserver"
)

// credentials are shared by every cluster, since making keys would be most of a cluster's cost.
type credentials struct {
	authority   []byte // PEM
	certificate tls.Certificate
}

var sharedCredentials = sync.OnceValues(func() (credentials, error) {
	authority := &x509.Certificate{
		Subject: pkix.Name{CommonName: "Windlass emulator"},
		IsCA:    true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	root, err := issue(authority, nil, nil)
	if err != nil {
		return credentials{}, err
	}
	leaf, err := issue(&x509.Certificate{
		Subject:  pkix.Name{CommonName: "kube-apiserver"},
		DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, authority, root.PrivateKey)
	return credentials{pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate[0]}), leaf}, err
})

// issue signs a certificate that is valid both today and in virtual time, which starts in 2000.
func issue(template, parent *x509.Certificate, parentKey any) (tls.Certificate, error) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	if parent == nil {
		parent = template
		parentKey = private
	}
	template.NotBefore = time.Date(1999, time.January, 1, 0, 0, 0, 0, time.UTC)
	template.NotAfter = template.NotBefore.AddDate(200, 0, 0)
	der, err := x509.CreateCertificate(rand.Reader, template, parent, private.Public(), parentKey)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}, err
}

// endpoint is a cluster's HTTPS server.
type endpoint struct {
	address   string
	authority []byte
	listener  net.Listener
	// reachable ends when the cluster is closed or cut off, and takes open calls with it.
	reachable context.Context
	cutOff    context.CancelFunc
}

// closesOnce lets both the cluster and its server close a listener.
type closesOnce struct {
	net.Listener
	close func() error
}

func (l closesOnce) Close() error { return l.close() }

// Endpoint is the host and port that serve HTTPS.
func (c *Cluster) Endpoint() string { return c.endpoint.address }

// CACertificate is the PEM that signs the endpoint's certificate.
func (c *Cluster) CACertificate() []byte { return c.endpoint.authority }

func (c *Cluster) serve() error {
	shared, err := sharedCredentials()
	if err != nil {
		return err
	}
	listener, err := c.fleet.options.Listen()
	if err != nil {
		return err
	}
	listener = closesOnce{listener, sync.OnceValue(listener.Close)}
	var handler http.Handler = &apiserver.Server{Store: c.store, Lock: &c.lock, Evict: c.evict}
	if wrap := c.fleet.options.Wrap; wrap != nil {
		handler = wrap(c.id.Name, handler)
	}
	server := &http.Server{
		Handler:   c.whileReachable(handler),
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{shared.certificate}, MinVersion: tls.VersionTLS12},
		ErrorLog:  slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
	}
	c.endpoint = endpoint{address: listener.Addr().String(), authority: shared.authority, listener: listener}
	c.setReachable(c.fleet.faults.Load().reachable(c.id.Name))
	// This goroutine also closes the connections, which can block, and so is no job for Close.
	c.fleet.servers.Go(func() {
		_ = server.ServeTLS(listener, "", "") // It ends when the listener is closed.
		_ = server.Close()
	})
	return nil
}

func (c *Cluster) setReachable(reachable bool) {
	e := &c.endpoint
	if e.reachable == nil || e.reachable.Err() != nil {
		e.reachable, e.cutOff = context.WithCancel(context.Background())
	}
	if !reachable {
		e.cutOff()
	}
}

func (c *Cluster) whileReachable(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c.lock.Lock()
		reachable := c.endpoint.reachable
		c.lock.Unlock()
		if reachable.Err() == nil {
			ctx, cancel := context.WithCancel(r.Context())
			defer cancel()
			defer context.AfterFunc(reachable, cancel)()
			next.ServeHTTP(w, r.WithContext(ctx))
		}
		if reachable.Err() != nil {
			panic(http.ErrAbortHandler)
		}
	})
}
