package replica

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
	"github.com/tidemark-log/tidemark/internal/storage/remote"
)

const (
	// consultTimeout is how long an election waits for a bucket that does not answer.
	consultTimeout = 5 * time.Second
	consultRetry   = 250 * time.Millisecond
)

// mayTrailBucket reports whether the bucket may have committed records beyond this log's end:
// because the topic is restored from there, or because an unclean election has just been held.
func (p *Partition) mayTrailBucket() bool {
	cfg := &p.config.Remote
	return cfg.Tiered && cfg.Restore.Stage != "" && p.log.End() == 0 ||
		cfg.Uploaded() && p.state.LossEpoch > p.log.LastEpoch() && len(p.state.ISR) == 1
}

// consultation is one replica's attempts to take records from the bucket before it leads.
type consultation struct {
	deadline time.Time
	// setAside is set once the log has been set aside for the manifest that this leader has loaded.
	setAside bool
}

// consultBucket brings the log up to the bucket's end before the replica leads. Only a restore, and a
// replica that has given up its own log, wait for as long as that takes.
func (p *Partition) consultBucket(ctx context.Context, r *remoteLog) {
	for c := (&consultation{deadline: time.Now().Add(consultTimeout)}); ; {
		err := p.consultOnce(ctx, r, c)
		p.mu.Lock()
		patient := p.log.Replacing() || p.config.Remote.Restore.Adopting()
		if r.restoreFailed = err; err == nil || p.remote != r || !patient && time.Until(c.deadline) <= consultRetry {
			break
		}
		p.mu.Unlock()
		if wait.Sleep(ctx, consultRetry) != nil {
			return
		}
	}
	defer p.unlock()
	if r.restoreFailed != nil && p.remote == r {
		p.logEvent(slog.LevelWarn, event.PossibleLoss, "Broker %d leads %s without the records that the bucket may have beyond offset %d: %v.",
			p.m.id, p, p.log.End(), r.restoreFailed)
	}
	r.consulting, r.restoreFailed = false, nil
	p.cleaned.byAll = max(p.cleaned.byAll, p.log.Purged())
	p.updateRole(time.Now())
	p.m.tiering.due.raise()
}

// consultOnce makes one attempt, and stores what the replica must not forget if it then leads.
func (p *Partition) consultOnce(ctx context.Context, r *remoteLog, c *consultation) error {
	purged := p.log.Purged()
	err := p.takeFromBucket(ctx, r, c)
	replacing := p.log.Replacing()
	if replacing && err != nil {
		return err // The note of the unfinished download stays.
	}
	// This also stores Purged: a leader that forgot it would let a follower keep deleted keys.
	if replacing || p.log.Purged() > purged {
		return cmp.Or(err, p.writeRestored(r, func() error { return p.log.SetReplacing(0) }))
	}
	return err
}

func (p *Partition) takeFromBucket(ctx context.Context, r *remoteLog, c *consultation) error {
	// A restore may be slow. An election must not be, however many partitions wait.
	if !p.RemoteState().Config.Remote.Restore.Adopting() && !p.log.Replacing() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, c.deadline)
		defer cancel()
	}
	select {
	case p.m.tiering.consulting <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	m, err := r.Stored(ctx)
	if <-p.m.tiering.consulting; err != nil {
		return err
	}
	agreed, ahead := r.Ahead(m)
	if ahead {
		return p.catchUpWithBucket(r, c, m, agreed)
	}
	if agreed >= m.Next {
		p.log.FollowPurged(m.Purged) // The log may be a download from before the offsets file was lost.
	}
	return nil
}

// catchUpWithBucket makes the log end where a manifest does, with which it agrees up to an offset.
func (p *Partition) catchUpWithBucket(r *remoteLog, c *consultation, m *remote.Manifest, agreed int64) error {
	cfg := p.RemoteState().Config
	end, tiered := p.log.End(), cfg.Remote.Tiered && m.Tiered
	if !tiered && !c.setAside && max(m.Start, p.log.Start()) < agreed && agreed < m.Purged {
		// The bucket may lack the tombstones of records in this log, so all must come from there.
		if err := p.giveUpLog(r, m); err != nil {
			return err
		}
		agreed, c.setAside = p.log.End(), true
	}
	err := p.writeRestored(r, func() error {
		_, err := p.log.TruncateTo(agreed, true)
		if err == nil && tiered {
			err = p.log.Reset(m.Next)
		} else if err == nil && p.log.End() < m.Start {
			err = p.log.Reset(m.Start)
		}
		return err
	})
	if err == nil {
		err = r.Download(m, p.log.End(), consultTimeout, func(result remote.Result) error {
			return p.writeRestored(r, func() error {
				_, err := p.log.AppendFollower(result.Batches, r.Epoch(), result.Next)
				p.log.SetHighWatermark(p.log.End()) // Only committed records are uploaded.
				p.log.FollowPurged(m.Purged)
				return err
			})
		})
	}
	if err == nil && !cfg.Remote.Restore.Adopting() {
		p.logEvent(slog.LevelWarn, event.Repair, "Broker %d took %s up to offset %d from the bucket before it began to lead. Its own log ended at %d.", p.m.id, p, m.Next, end)
	}
	return err
}

// giveUpLog sets the log's records aside, provided that the bucket's copy can be read.
func (p *Partition) giveUpLog(r *remoteLog, m *remote.Manifest) error {
	if err := r.Download(m, m.Start, consultTimeout, func(remote.Result) error { return nil }); err != nil {
		return err
	}
	return p.writeRestored(r, func() error {
		err := p.log.SetReplacing(r.Epoch())
		if err == nil {
			_, err = p.log.TruncateTo(p.log.Start(), true)
		}
		return err
	})
}

// writeRestored changes the log, unless the leader epoch of r is over.
func (p *Partition) writeRestored(r *remoteLog, write func() error) error {
	var refusal error
	err := p.changeLog(time.Now(), func() bool {
		if p.remote != r {
			refusal = kerr.NotLeaderForPartition
		}
		return refusal == nil
	}, write, func(now time.Time, _ error) {
		if p.leader != nil && p.remote == r {
			p.replicate(p.log.End(), nil, now)
		}
	})
	return cmp.Or(err, refusal)
}

// importing reports whether the topic is being restored into its local log, as one that is not tiered is.
func (r *localReplica) importing() bool {
	return r.config.Remote.Restore.Adopting() && !r.config.Remote.Tiered
}

// maybeRestore starts the import of a restored topic, or the copying of the objects that it has adopted.
func (p *Partition) maybeRestore(r *remoteLog) {
	var task func() error
	switch m, from := r.Manifest(), p.config.Remote.Restore; {
	case r.restoring, errors.Is(r.restoreFailed, remote.ErrSourceChanged):
		return
	case p.importing() && !r.imported:
		task = func() error { return p.importRestored(r, from) }
	case m != nil && len(m.Sources) > 0:
		task = r.CopyAdopted
	default:
		r.restoreFailed = nil
		return
	}
	t := p.m.tiering
	select {
	case t.restoring <- struct{}{}:
	default:
		return // The task that ends next has the others looked at again.
	}
	r.restoring = p.m.tasks.start(func(ctx context.Context) {
		err := task()
		if <-t.restoring; err == nil {
			t.due.raise()
		}
		p.mu.Lock()
		r.restoreFailed = err
		p.mu.Unlock()
		if err != nil {
			_ = wait.Sleep(ctx, t.Interval()) // The other partitions go first.
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		r.restoring = false
	})
}

func (p *Partition) importRestored(r *remoteLog, from config.Restore) error {
	var start int64
	err := r.Import(from, func(first, next int64) {
		p.mu.Lock()
		defer p.mu.Unlock()
		start, r.restoreEnd = first, next
	}, func(batches []byte) error {
		return p.writeRestored(r, func() error {
			if !p.RemoteState().Config.Remote.Restore.Adopting() {
				return errcode.New(kerr.PolicyViolation, "%s is no longer being restored.", p)
			}
			return p.log.AppendImported(batches, r.Epoch())
		})
	})
	if err == nil && start > p.log.Start() {
		err = p.startOnceCommitted(start)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	r.imported = err == nil
	return err
}

// startOnceCommitted raises the log's start when the followers have the records that were imported.
func (p *Partition) startOnceCommitted(start int64) error {
	tail, err := p.Tail(AnyEpoch)
	if err != nil {
		return err
	}
	done := make(chan error, 1)
	p.AwaitCommit(tail, time.Now().Add(remoteReadTimeout), func(err error) { done <- err })
	if err := <-done; err != nil {
		return err
	}
	return p.advanceStart(p.m.tasks.ctx, start)
}

// restoreProgress returns where a restore ends, or -1, and whether any leader would have all of it.
func (p *Partition) restoreProgress(r *remoteLog) (end int64, done bool) {
	if p.leader == nil || p.importing() && !r.imported {
		return r.restoreEnd, false
	}
	end = p.log.End()
	for _, f := range p.leader.isr.Followers() {
		if f.InSync && f.End < end {
			return end, false
		}
	}
	return end, p.log.HighWatermark() == end
}

// Restoring counts the partitions that this broker leads, and that may still need the objects of the
// topic that they were restored from.
func (m *Manager) Restoring() (count int) {
	for _, p := range m.all() {
		if p.needsSource() {
			count++
		}
	}
	return count
}

func (p *Partition) needsSource() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.remote == nil {
		return false
	}
	cfg, m := &p.config.Remote, p.remote.Manifest()
	if m == nil {
		return cfg.Restore.Adopting() || cfg.Restore.Stage != "" && cfg.Tiered && p.log.End() > 0
	}
	return cfg.Restore.Adopting() || len(m.Sources) > 0
}

// checkRestore keeps writes out of a topic that is being restored, where they would take the source's offsets.
func (p *Partition) checkRestore() error {
	if p.config.Remote.Restore.Adopting() {
		return errcode.New(kerr.NotEnoughReplicas, "%s is being restored, and takes writes once `tidemark restore` has finished.", p)
	}
	return nil
}
