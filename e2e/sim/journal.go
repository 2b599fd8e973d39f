package sim

import (
	"context"
	"fmt"
	"log/slog"
	"path"
	"strings"
	"sync"
	"time"
)

// journal is a log handler that keeps short lines, with the virtual time of each.
type journal struct {
	began time.Time
	mu    sync.Mutex
	lines []string
}

func (j *journal) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelInfo }
func (j *journal) WithAttrs([]slog.Attr) slog.Handler               { return j }
func (j *journal) WithGroup(string) slog.Handler                    { return j }

func (j *journal) Handle(_ context.Context, record slog.Record) error {
	line := fmt.Sprintf("%8.2fs", record.Time.Sub(j.began).Seconds())
	for attr := range record.Attrs {
		if value := attr.Value.String(); attr.Key == "resource" {
			_, name, _ := strings.Cut(value, "/clusters/")
			line += " " + path.Join(strings.Split(name, "/nodePools/")...)
		} else {
			line += " " + value
		}
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lines = append(j.lines, line+": "+record.Message)
	return nil
}

// Log returns what Windlass has logged so far, which includes every event.
func (w *World) Log() string {
	w.journal.mu.Lock()
	defer w.journal.mu.Unlock()
	return strings.Join(w.journal.lines, "\n")
}
