// Package traffic counts what clients write to a broker and read from it, and
// remembers who writes without waiting for the copies.
//
// The counters are atomic. The writers have a lock of their own, which a write
// with acks=all never takes.
package traffic

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// Meter is one broker's count. The zero value is ready for use.
type Meter struct {
	BytesIn, RecordsIn, BytesOut atomic.Int64

	mu   sync.Mutex
	weak map[status.WeakWriter]time.Time
}

const (
	// WeakMemory is how long a weak writer is remembered after it was last noted.
	WeakMemory = time.Hour

	maxWeakWriters = 256
	maxClientID    = 200 // bytes
)

// NoteWeak remembers a writer. If there is no room, the one that has been silent
// longest is forgotten.
func (m *Meter) NoteWeak(w status.WeakWriter, now time.Time) {
	w.ClientID = strings.Clone(w.ClientID[:min(len(w.ClientID), maxClientID)])
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.weak == nil {
		m.weak = map[status.WeakWriter]time.Time{}
	}
	m.weak[w] = now
	if len(m.weak) > maxWeakWriters {
		oldest := w
		for other, seen := range m.weak {
			if seen.Before(m.weak[oldest]) {
				oldest = other
			}
		}
		delete(m.weak, oldest)
	}
}

// WeakWriters returns those noted within WeakMemory, in order.
func (m *Meter) WeakWriters(now time.Time) []status.WeakWriter {
	m.mu.Lock()
	defer m.mu.Unlock()
	var recent []status.WeakWriter
	for w, seen := range m.weak {
		if now.Sub(seen) < WeakMemory {
			recent = append(recent, w)
		}
	}
	slices.SortFunc(recent, status.WeakWriter.Compare)
	return recent
}
