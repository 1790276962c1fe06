package logging

import (
	"log/slog"
	"strings"
	"testing"
)

func TestLevelsAreInheritedAndChangeAtOnce(t *testing.T) {
	var out strings.Builder
	log := New(slog.NewTextHandler(&out, nil))
	logger := slog.New(log.Handler()).With("node", 1)
	const own = "tidemark.base" // the layer of this test
	for i, step := range []struct {
		set          map[string]*slog.Level
		level, wrote string
	}{
		{nil, "INFO", "info warn"},
		{map[string]*slog.Level{"tidemark.storage": new(slog.LevelDebug)}, "INFO", "info warn"},
		{map[string]*slog.Level{Root: new(slog.LevelWarn)}, "WARN", "warn"},
		{map[string]*slog.Level{own: new(slog.LevelDebug)}, "DEBUG", "debug info warn"},
		{map[string]*slog.Level{own: nil}, "WARN", "warn"},
		{map[string]*slog.Level{Root: new(levelTrace)}, "TRACE", "debug info warn"},
	} {
		out.Reset()
		log.Set(step.set)
		logger.Debug("debug")
		logger.Info("info")
		logger.Warn("warn")
		var wrote []string
		for line := range strings.Lines(out.String()) {
			wrote = append(wrote, strings.TrimPrefix(strings.Fields(line)[2], "msg="))
		}
		if got := strings.Join(wrote, " "); got != step.wrote || log.Level(own) != step.level || log.Debugs(Requests) {
			t.Errorf("step %d: at %s it wrote %q", i, log.Level(own), got)
		}
		if got := len(log.Recent()); got != 2*(i+1) {
			t.Errorf("step %d: %d lines are kept", i, got)
		}
	}
}
