package replica

import (
	"context"
	"errors"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/internal/storage"
)

// checkLog notices a failed directory or damage, and reports whether the replica
// should look at its role again.
func (r *localReplica) checkLog() (changed bool) {
	if !r.usable() {
		return false
	}
	if r.offline = r.log.Err(); r.offline != nil {
		return true
	}
	switch found := r.log.Damage(); {
	case found != nil && r.damage == nil:
		r.damage = &damage{Damage: found, epoch: r.state.LeaderEpoch, found: time.Now(), retry: newSignal()}
		return true
	case found == nil && r.damage != nil && !r.damage.repairing:
		r.damage = nil // The damaged records have been deleted.
		return true
	}
	return false
}

// refresh catches up with what background work did to the log.
func (p *Partition) refresh() {
	p.mu.Lock()
	defer p.unlock()
	p.checkLog()
	p.updateRole(time.Now())
	p.wakeWatchers()
}

// checkDisk takes in the outcome of a write or a flush. A full disk refuses writes until
// there is room; a leader that stays full lets another replica try.
func (p *Partition) checkDisk(now time.Time, err error) {
	if err == nil {
		p.fullSince = time.Time{}
		return
	}
	p.checkLog()
	if !errors.Is(err, storage.ErrFull) {
		return
	}
	if p.fullSince.IsZero() {
		p.fullSince = now
		p.m.retainNow.raise()
	}
	if now.Sub(p.fullSince) > p.m.view.Load().limits.Stall {
		p.requestHandOver("its disk is full", now)
	}
}

func (m *Manager) directoryFailed(_ string, logs []*storage.Log, _ error) {
	for _, log := range logs {
		if p := m.lookup(idOf(log.Name())); p != nil {
			p.refresh()
		}
	}
}

// watchReads has a leader hand over when a read of its log hangs. A tick cannot
// see that: most reads happen as a response is sent, when the partition is done with it.
func (m *Manager) watchReads(ctx context.Context) {
	const interval = 500 * time.Millisecond
	for wait.Sleep(ctx, interval) == nil {
		stall := m.view.Load().limits.Stall
		for _, name := range m.store.SlowReads(int64((stall + interval - 1) / interval)) {
			if p := m.lookup(idOf(name)); p != nil {
				p.mu.Lock()
				p.requestHandOver("its disk is not answering reads", time.Now())
				p.unlock()
			}
		}
	}
}

// Verify is for a reader that has met a bad batch between two offsets. If the log
// is damaged there, the replica steps down and is repaired, as after a scrub.
func (p *Partition) Verify(ctx context.Context, from, to int64) {
	_ = p.log.Verify(ctx, from, to, nil) // The log remembers what it finds.
	p.refresh()
}
