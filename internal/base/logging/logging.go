// Package logging gives a node's log levels that change at run time, as Kafka's broker
// loggers do (KIP-412), and keeps its latest lines for a bug report.
//
// A record belongs to the logger of the layer whose code wrote it, so no package has to
// be handed a logger of its own. Levels are read without a lock.
package logging

import (
	"context"
	"log/slog"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// The loggers that are not a layer's. The last two have Kafka's names, and write a record
// at DEBUG for each request and each permission. They do not inherit from Root.
const (
	Root       = "root"
	Requests   = "kafka.request.logger"
	Authorizer = "kafka.authorizer.logger"
)

const layerPrefix = "tidemark."

// Names lists the loggers.
func Names() []string {
	names := []string{Authorizer, Requests, Root}
	for layer := range strings.FieldsSeq("broker controller node protocol registry security storage web") {
		names = append(names, layerPrefix+layer)
	}
	return names
}

// LevelNames lists Kafka's levels. Each is 4 above the one before, as slog's are.
func LevelNames() []string { return []string{"TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL"} }

const (
	levelStep  = 4
	levelTrace = slog.LevelDebug - levelStep
	levelFatal = slog.LevelError + levelStep
)

// ParseLevel reads one of LevelNames.
func ParseLevel(name string) (slog.Level, bool) {
	i := slices.Index(LevelNames(), name)
	return levelTrace + slog.Level(i*levelStep), i >= 0
}

// Log is one node's log.
type Log struct {
	out    slog.Handler
	recent recentLines

	changing sync.Mutex
	levels   atomic.Pointer[map[string]slog.Level] // those that were set; never changed in place
	verbose  atomic.Bool                           // one of them is below INFO
}

// New returns a log that writes to out. Until a level is set, out decides what is written.
func New(out slog.Handler) *Log {
	l := &Log{out: out}
	l.levels.Store(&map[string]slog.Level{})
	return l
}

// Set changes the levels of loggers. A nil level has the logger inherit again.
func (l *Log) Set(changes map[string]*slog.Level) {
	l.changing.Lock()
	defer l.changing.Unlock()
	levels, verbose := maps.Clone(*l.levels.Load()), false
	for name, level := range changes {
		if delete(levels, name); level != nil {
			levels[name] = *level
		}
	}
	for _, level := range levels {
		verbose = verbose || level < slog.LevelInfo
	}
	l.levels.Store(&levels)
	l.verbose.Store(verbose)
}

// level returns the one that was set for a logger, or that it inherits.
func (l *Log) level(name string) (slog.Level, bool) {
	levels := *l.levels.Load()
	if level, set := levels[name]; set {
		return level, true
	}
	if name == Requests || name == Authorizer {
		return slog.LevelInfo, true
	}
	level, set := levels[Root]
	return level, set
}

// Level returns the name of a logger's level.
func (l *Log) Level(name string) string {
	level, set := l.level(name)
	if !set {
		for level = slog.LevelDebug; level < levelFatal && !l.out.Enabled(context.Background(), level); {
			level += levelStep
		}
	}
	return LevelNames()[(level-levelTrace)/levelStep]
}

// Debugs reports whether Requests or Authorizer is on. It is cheap enough for every request.
func (l *Log) Debugs(name string) bool {
	if !l.verbose.Load() {
		return false
	}
	level, _ := l.level(name)
	return level <= slog.LevelDebug
}

// Unfiltered returns a logger that no level set here affects, and whose lines are not kept.
func (l *Log) Unfiltered() *slog.Logger { return slog.New(l.out) }

// Debug writes a record of Requests or Authorizer. Ask Debugs first.
func (l *Log) Debug(name, message string, args ...any) {
	slog.New(unleveled{l.out}).Debug(message, append(args, "logger", name)...)
}

type unleveled struct{ slog.Handler }

func (unleveled) Enabled(context.Context, slog.Level) bool { return true }

// Handler returns the handler for the node's own logger.
func (l *Log) Handler() slog.Handler {
	return slog.NewMultiHandler(leveled{l, l.out}, slog.NewTextHandler(&l.recent, nil))
}

// leveled passes on the records that their logger's level admits.
type leveled struct {
	log *Log
	out slog.Handler
}

func (h leveled) WithAttrs(attrs []slog.Attr) slog.Handler {
	return leveled{h.log, h.out.WithAttrs(attrs)}
}
func (h leveled) WithGroup(name string) slog.Handler { return leveled{h.log, h.out.WithGroup(name)} }

func (h leveled) Enabled(ctx context.Context, level slog.Level) bool {
	return len(*h.log.levels.Load()) > 0 || h.out.Enabled(ctx, level)
}

func (h leveled) Handle(ctx context.Context, r slog.Record) error {
	if len(*h.log.levels.Load()) > 0 {
		if level, set := h.log.level(loggerAt(r.PC)); set && r.Level < level || !set && !h.out.Enabled(ctx, r.Level) {
			return nil
		}
	}
	return h.out.Handle(ctx, r)
}

// loggerAt returns the logger of the layer that holds some code.
func loggerAt(pc uintptr) string {
	frame, _ := runtime.CallersFrames([]uintptr{pc}).Next()
	_, path, _ := strings.Cut(frame.Function, "/internal/")
	if end := strings.IndexAny(path, "/."); end > 0 {
		return layerPrefix + path[:end]
	}
	return Root
}
