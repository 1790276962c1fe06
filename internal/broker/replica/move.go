package replica

import (
	"context"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/controller/placement"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// move is a log's move to another directory of the same broker (KIP-113).
type move struct {
	dir    string
	cancel context.CancelFunc
	// reason is set if the broker is balancing its directories, and not doing as an operator said.
	reason placement.Reason
}

func (mv *move) explanation() string {
	if mv.reason == placement.Unchanged {
		return ""
	}
	return ", to " + mv.reason.Purpose()
}

// MoveTo starts moving the replica to another log directory, in place of any
// move under way, and returns at once. The replica stays in use throughout.
func (p *Partition) MoveTo(dir string) error {
	dir, err := p.m.store.FindDir(dir)
	if err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.placed = time.Now()
	if err := p.checkEpoch(AnyEpoch); err != nil || p.move != nil && p.move.dir == dir {
		return err
	}
	// A cancelled move may finish all the same, so even one back is carried out.
	if p.move == nil && p.log.Dir() == dir {
		return nil
	}
	if p.logMissing() {
		return errcode.New(kerr.KafkaStorageError, "%s waits for a log directory that is missing on this broker. Mount that, or move the log once the partition has a leader.", p)
	}
	p.cancelMove()
	ctx, cancel := context.WithCancel(p.m.tasks.ctx)
	mv := &move{dir: dir, cancel: cancel}
	p.move = mv
	p.m.tasks.start(func(context.Context) { p.runMove(ctx, mv) })
	return nil
}

// logMissing reports whether the controller waits for this replica's log. The one that is here may be an old
// copy, and must not move: the controller would take it for the real one by its new directory.
func (p *Partition) logMissing() bool {
	_, missing := p.state.MissingLog(p.m.id)
	return missing
}

func (p *Partition) cancelMove() {
	if p.move != nil {
		p.move.cancel()
		p.move = nil
	}
}

func (p *Partition) runMove(ctx context.Context, mv *move) {
	select {
	case p.m.moveSlot <- struct{}{}:
		defer func() { <-p.m.moveSlot }()
	case <-ctx.Done():
		return
	}
	if from := p.log.Dir(); from != mv.dir {
		pace := p.m.moveThrottle.pace(func() int64 { return p.m.view.Load().config.Replication.LogDirRate(mv.reason != placement.Unchanged) })
		if err := p.m.store.Move(ctx, p.log, mv.dir, pace); err == nil {
			p.logEvent(slog.LevelInfo, event.Move, "Broker %d moved %s from %s to %s%s.", p.m.id, p, from, mv.dir, mv.explanation())
		} else if ctx.Err() == nil {
			p.logEvent(slog.LevelWarn, event.Move, "Broker %d could not move %s to %s, and leaves it in %s: %v.", p.m.id, p, mv.dir, from, err)
		}
	}
	p.mu.Lock()
	if p.move == mv {
		p.cancelMove()
	}
	p.mu.Unlock()
	p.refresh()
}
