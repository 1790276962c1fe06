package event

import (
	"context"
	"log/slog"
	"slices"
)

// Tap returns a log handler that passes only events, to see. Each record has
// the attributes that were given to Logger.With too. see may be called from
// many goroutines at once, and under their locks, so it must not block.
func Tap(see func(Kind, slog.Record)) slog.Handler { return tap{see: see} }

type tap struct {
	see   func(Kind, slog.Record)
	attrs []slog.Attr
}

func (tap) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelInfo }
func (t tap) WithGroup(string) slog.Handler                  { return t }

func (t tap) WithAttrs(attrs []slog.Attr) slog.Handler {
	return tap{t.see, slices.Concat(t.attrs, attrs)}
}

func (t tap) Handle(_ context.Context, r slog.Record) error {
	if kind := KindOf(r); kind != "" {
		r = r.Clone()
		r.AddAttrs(t.attrs...)
		t.see(kind, r)
	}
	return nil
}
