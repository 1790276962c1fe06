package sim

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/event"
)

// timeline is what the nodes logged and the simulation did, in order.
type timeline struct {
	start time.Time

	mu     sync.Mutex
	lines  []line
	counts map[string]int // By kind of event or fault.
}

type line struct {
	who    string
	record slog.Record
}

func (t *timeline) add(who, kind string, r slog.Record) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lines = append(t.lines, line{who, r})
	if kind != "" {
		t.counts[kind]++
	}
}

// note records something that the simulation did, and counts it under kind.
func (t *timeline) note(kind, format string, args ...any) {
	t.add(">>", kind, slog.NewRecord(time.Now(), slog.LevelInfo, fmt.Sprintf(format, args...), 0))
}

// count counts something that is too frequent to be worth a line.
func (t *timeline) count(kind string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts[kind]++
}

// mentions reports whether a line of that kind of event holds the text.
func (t *timeline) mentions(kind event.Kind, text string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.ContainsFunc(t.lines, func(l line) bool {
		return event.KindOf(l.record) == kind && strings.Contains(l.record.Message, text)
	})
}

func (t *timeline) totals() map[string]int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.counts)
}

func (t *timeline) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	var b strings.Builder
	for _, l := range t.lines {
		fmt.Fprintf(&b, "%8.3f %s %s", l.record.Time.Sub(t.start).Seconds(), l.who, l.record.Message)
		l.record.Attrs(func(a slog.Attr) bool {
			if a.Key != event.Key && a.Key != "broker" && !strings.Contains(l.record.Message, a.Value.String()) {
				fmt.Fprintf(&b, " %s", a)
			}
			return true
		})
		b.WriteByte('\n')
	}
	return b.String()
}

// nodeLog is the slog.Handler of one process.
type nodeLog struct {
	process *process
	attrs   []slog.Attr
}

func (h nodeLog) Enabled(_ context.Context, level slog.Level) bool {
	return level >= slog.LevelInfo && !h.process.killed.Load()
}

func (h nodeLog) Handle(_ context.Context, r slog.Record) error {
	r = r.Clone()
	r.AddAttrs(h.attrs...)
	h.process.machine.observe(r)
	return nil
}

func (h nodeLog) WithAttrs(attrs []slog.Attr) slog.Handler {
	return nodeLog{h.process, append(attrs[:len(attrs):len(attrs)], h.attrs...)}
}

func (h nodeLog) WithGroup(string) slog.Handler { return h }
