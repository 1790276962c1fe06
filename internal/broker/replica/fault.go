package replica

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/storage"
)

// damage is a replica's knowledge that its log is damaged.
//
// The replica stops following and tells the controller, which takes it out of
// the ISR and starts a new epoch, unless it is the only full copy. Meanwhile it
// mends the batch in place, from any replica that has it (mend.go). If none has
// those bytes, it sets the bad files aside and copies the leader's, but only in an
// epoch in which it has never asked, so that no leader can be counting on it.
type damage struct {
	*storage.Damage
	epoch   int32 // the leader epoch in which it was found
	found   time.Time
	mending bool
	tried   bool // the other replicas have had their chance to help
	advised bool // the operator has been told that none could

	// An attempt that failed is followed by a pause, which a change of the partition cuts short.
	pause          time.Duration
	retry          signal
	partitionEpoch int32
}

// hidesEnd reports whether the log may be about to turn out longer than it seems. An election
// that compared it now could prefer one that lacks committed records.
func (d *damage) hidesEnd() bool { return d != nil && d.Blocking && !d.tried }

// inspect notices a failed directory or damage, and reports whether the replica
// should look at its role again.
func (p *Partition) inspect() (changed bool) {
	if p.retired || p.offline != nil {
		return false
	}
	if p.offline = p.log.Err(); p.offline != nil {
		return true
	}
	switch found := p.log.Damage(); {
	case found != nil && p.damage == nil:
		p.damage = &damage{Damage: found, epoch: p.state.LeaderEpoch, found: time.Now(), retry: newSignal()}
		return true
	case found == nil && p.damage != nil && !p.damage.mending:
		p.damage = nil // The damaged records have been deleted.
		return true
	}
	return false
}

// refresh catches up with what background work did to the log.
func (p *Partition) refresh() {
	p.mu.Lock()
	defer p.unlock()
	p.inspect()
	p.takeRole(time.Now())
	p.wakeWatchers()
}

// noteOutcome learns from a write or a flush. A full disk refuses writes until
// there is room; a leader that stays full lets another replica try.
func (p *Partition) noteOutcome(now time.Time, err error) {
	if err == nil {
		p.full = time.Time{}
		return
	}
	p.inspect()
	if !errors.Is(err, storage.ErrFull) {
		return
	}
	if p.full.IsZero() {
		p.full = now
		p.m.retainNow.raise()
	}
	if p.leader != nil && now.Sub(p.full) > p.m.view.Load().limits.Stall {
		p.requestHandOver("its disk is full", now)
	}
}

func (m *Manager) directoryFailed(_ string, logs []*storage.Log, _ error) {
	for _, log := range logs {
		if p := m.owner(log.Name()); p != nil {
			p.refresh()
		}
	}
}

// owner returns the replica that a log belongs to, or nil.
func (m *Manager) owner(name storage.Name) *Partition {
	return m.lookup(metadata.PartitionID{TopicID: name.TopicID, Index: name.Partition})
}

// watchReads has a leader hand over when a read of its log hangs. The patrol cannot
// see that: most reads happen as a reply is sent, when the partition is done with it.
func (m *Manager) watchReads(ctx context.Context) {
	const interval = 500 * time.Millisecond
	for sleep(ctx, interval) {
		stall := m.view.Load().limits.Stall
		for _, name := range m.store.SlowReads(int64((stall + interval - 1) / interval)) {
			if p := m.owner(name); p != nil {
				p.readHangs()
			}
		}
	}
}

func (p *Partition) readHangs() {
	p.mu.Lock()
	defer p.unlock()
	if p.leader != nil {
		p.requestHandOver("its disk is not answering reads", time.Now())
	}
}

// verifyAt checks the leader's own copy of a batch that a follower has refused.
// The leader sends what it just wrote unread, so a follower may be the first to see damage.
func (p *Partition) verifyAt(offset int64) {
	if p.verifying || p.damage != nil {
		return
	}
	p.verifying = p.m.tasks.start(func(ctx context.Context) {
		_ = p.log.Verify(ctx, offset, offset+1, nil) // The log remembers what it finds.
		p.mu.Lock()
		p.verifying = false
		p.mu.Unlock()
		p.refresh()
	})
}

// Verify is for a reader that has met a bad batch between two offsets. If the log
// is damaged there, the replica steps down and is repaired, as after a scrub.
func (p *Partition) Verify(ctx context.Context, from, to int64) {
	_ = p.log.Verify(ctx, from, to, nil) // The log remembers what it finds.
	p.refresh()
}

// excused reports whether nobody counts on the damaged log any more.
func (p *Partition) excused() bool {
	return p.state.LeaderEpoch > p.damage.epoch && !p.reliedOn(p.m.id)
}

// mayRepair reports whether there is also a leader to copy from.
func (p *Partition) mayRepair() bool { return p.excused() && p.state.Leader != metadata.NoBroker }

// maySalvage reports whether the only copy should give up its damaged records.
// That is the operator's choice, and other replicas get time to return first.
func (p *Partition) maySalvage() bool {
	return p.onlyCopy() && p.config.UncleanElection && time.Since(p.damage.found) > p.m.view.Load().limits.Lag
}

func (p *Partition) onlyCopy() bool { return p.state.Leader == p.m.id && len(p.state.ISR) == 1 }

func (p *Partition) considerRepair() {
	d := p.damage
	if d == nil || p.retired || p.offline != nil {
		return
	}
	if !d.mending {
		d.mending = p.m.tasks.start(func(ctx context.Context) { p.repair(ctx, d) })
	} else if d.partitionEpoch != p.state.PartitionEpoch {
		d.retry.raise()
	}
	d.partitionEpoch = p.state.PartitionEpoch
}

// advise tells the operator, once, of damage that no replica can make good.
func (p *Partition) advise() {
	if d := p.damage; p.onlyCopy() && !d.advised {
		d.advised = true
		p.explain(slog.LevelError, event.Damage,
			"No other replica of %s is in sync or has supplied the damaged batch, so broker %d keeps its damaged log as it is, and readers stop at offset %d. "+
				"Start another replica that holds those records, or stop this broker and restore %s from a backup. "+
				"To give up the damaged batches instead, set unclean.leader.election.enable=true on the topic.",
			p, p.m.id, d.Offset, d.File)
	}
}

// rewrite is for damage that cannot be mended. It takes it out of the log if that is
// allowed, and keeps the original files.
func (p *Partition) rewrite(recopy bool) (err error) {
	p.pen.Lock()
	p.mu.Lock()
	defer p.unlock()
	defer p.pen.Unlock()
	repair := recopy && p.mayRepair()
	if p.retired || !repair && !p.maySalvage() {
		return nil
	}
	if p.leader != nil {
		p.resign() // The end of the log may change.
	}
	p.beginWrite(time.Now())
	p.mu.Unlock()

	var aside string
	if repair {
		if aside, err = p.log.SetAside(); err == nil {
			p.explain(slog.LevelWarn, event.Repair, "Broker %d moved the damaged part of %s to %s, and copies it again from offset %d.",
				p.m.id, p, aside, p.log.End())
		}
	} else if aside, err = p.log.Salvage(); err == nil {
		p.explain(slog.LevelError, event.PossibleLoss,
			"Broker %d dropped the damaged batches of %s, as unclean.leader.election.enable allows. The original files are in %s.", p.m.id, p, aside)
	}

	p.mu.Lock()
	p.endWrite(time.Now(), err)
	return err
}
