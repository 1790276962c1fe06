package replica

import (
	"context"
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
// mends the batch in place, from any replica that has it. If none has
// those bytes, it sets the bad files aside and copies the leader's, but only in an
// epoch in which it has never fetched, so that no leader can be counting on it.
type damage struct {
	*storage.Damage
	epoch     int32 // the leader epoch in which it was found
	found     time.Time
	repairing bool
	tried     bool // the other replicas have had their chance to help
	logged    bool // the operator has been told that none could

	// An attempt that failed is followed by a pause, which a change of the partition cuts short.
	pause          time.Duration
	retry          signal
	partitionEpoch int32
}

// hidesEnd reports whether the log may be about to turn out longer than it seems. An election
// that compared it now could prefer one that lacks committed records.
func (d *damage) hidesEnd() bool { return d != nil && d.Blocking && !d.tried }

// outOfService reports whether nobody counts on the damaged log any more.
func (r *localReplica) outOfService() bool {
	return r.state.LeaderEpoch > r.damage.epoch && !r.electable(r.m.id)
}

// mayRecopy reports whether there is also a leader to copy from.
func (r *localReplica) mayRecopy() bool {
	return r.outOfService() && r.state.Leader != metadata.NoBroker
}

// maySalvage reports whether the only copy should give up its damaged records.
// That is the operator's choice, and other replicas get time to return first.
func (r *localReplica) maySalvage() bool {
	return r.onlyCopy() && r.config.UncleanElection && time.Since(r.damage.found) > r.m.view.Load().limits.Lag
}

func (r *localReplica) onlyCopy() bool { return r.state.Leader == r.m.id && len(r.state.ISR) == 1 }

func (p *Partition) maybeRepair() {
	d := p.damage
	if d == nil || !p.usable() {
		return
	}
	if !d.repairing {
		d.repairing = p.m.tasks.start(func(ctx context.Context) { p.repair(ctx, d) })
	} else if d.partitionEpoch != p.state.PartitionEpoch {
		d.retry.raise()
	}
	d.partitionEpoch = p.state.PartitionEpoch
}

// logUnrepairable tells the operator, once, of damage that no replica can make good.
func (r *localReplica) logUnrepairable() {
	if d := r.damage; r.onlyCopy() && !d.logged {
		d.logged = true
		r.logEvent(slog.LevelError, event.Damage,
			"No other replica of %s is in sync or has supplied the damaged batch, so broker %d keeps its damaged log as it is, and readers stop at offset %d. "+
				"Start another replica that holds those records, or stop this broker and restore %s from a backup. "+
				"To give up the damaged batches instead, set unclean.leader.election.enable=true on the topic.",
			r, r.m.id, d.Offset, d.File)
	}
}

// rewrite is for damage that cannot be mended. It takes it out of the log if that is
// allowed, and keeps the original files.
func (p *Partition) rewrite(recopy bool) error {
	return p.changeLog(time.Now(), func() bool {
		if recopy = recopy && p.mayRecopy(); p.closed || !recopy && !p.maySalvage() {
			return false
		}
		p.resign() // The end of the log may change.
		return true
	}, func() (err error) {
		var aside string
		if recopy {
			if aside, err = p.log.SetAside(); err == nil {
				p.logEvent(slog.LevelWarn, event.Repair, "Broker %d moved the damaged part of %s to %s, and copies it again from offset %d.",
					p.m.id, p, aside, p.log.End())
			}
		} else if aside, err = p.log.Salvage(); err == nil {
			p.logEvent(slog.LevelError, event.PossibleLoss,
				"Broker %d dropped the damaged batches of %s, as unclean.leader.election.enable allows. The original files are in %s.", p.m.id, p, aside)
		}
		return err
	}, nil)
}
