package logging

import (
	"strings"
	"sync"

	"github.com/tidemark-log/tidemark/internal/base/ring"
)

const (
	keptLines    = 2000
	maxLineBytes = 4 << 10
)

// recentLines takes one line in each Write.
type recentLines struct {
	mu    sync.Mutex
	lines ring.Ring[string]
}

func (r *recentLines) Write(line []byte) (int, error) {
	kept := strings.TrimSuffix(string(line[:min(len(line), maxLineBytes)]), "\n")
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lines.Add(kept, keptLines)
	return len(line), nil
}

// Recent returns the latest lines from INFO up, oldest first, whatever the levels were.
func (l *Log) Recent() []string {
	l.recent.mu.Lock()
	defer l.recent.mu.Unlock()
	return l.recent.lines.List()
}
