package tidemarktest

import (
	"strings"
	"sync"
)

// keptLines is how much of the log a failed test shows.
const keptLines = 150

// logTail keeps the last lines that a slog handler wrote.
type logTail struct {
	mu    sync.Mutex
	lines []string
}

func (l *logTail) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines[max(0, len(l.lines)+1-keptLines):], string(line))
	return len(line), nil
}

func (l *logTail) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Join(l.lines, "")
}
