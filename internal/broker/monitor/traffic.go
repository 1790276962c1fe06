package monitor

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// Traffic counts what clients write to a broker and read from it, and remembers who
// writes with acks 0 or 1. Only those writes take its lock. The zero value is ready for use.
type Traffic struct {
	BytesIn, RecordsIn, BytesOut atomic.Int64

	mu   sync.Mutex
	weak map[status.WeakWriter]time.Time
}

const (
	// weakWriterExpiry is how long a weak writer is remembered after it was last noted.
	weakWriterExpiry = time.Hour

	maxWeakWriters = 256
	maxClientID    = 200 // bytes
)

// NoteWeakWriter remembers a writer. If there is no room, the one that has been silent
// longest is forgotten.
func (t *Traffic) NoteWeakWriter(w status.WeakWriter, now time.Time) {
	w.ClientID = strings.Clone(w.ClientID[:min(len(w.ClientID), maxClientID)])
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.weak == nil {
		t.weak = map[status.WeakWriter]time.Time{}
	}
	t.weak[w] = now
	if len(t.weak) > maxWeakWriters {
		oldest := w
		for other, seen := range t.weak {
			if seen.Before(t.weak[oldest]) {
				oldest = other
			}
		}
		delete(t.weak, oldest)
	}
}

// WeakWriters returns those noted within weakWriterExpiry, in order.
func (t *Traffic) WeakWriters(now time.Time) []status.WeakWriter {
	t.mu.Lock()
	defer t.mu.Unlock()
	var recent []status.WeakWriter
	for w, seen := range t.weak {
		if now.Sub(seen) < weakWriterExpiry {
			recent = append(recent, w)
		}
	}
	slices.SortFunc(recent, status.WeakWriter.Compare)
	return recent
}
