package replica

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
	"github.com/tidemark-log/tidemark/internal/storage"
)

const (
	// mendBytes is how much another replica is asked for at a time.
	mendBytes = 1 << 20
	// mendTimeout bounds the wait for its answer, and how long an election waits for a mend.
	mendTimeout = 5 * time.Second
	// A mend that failed is tried again after firstMendRetry, and then ever more slowly, up to reportInterval.
	firstMendRetry = 50 * time.Millisecond
)

// batchesRequest asks a replica, whatever its role, for its batches from an offset on.
type batchesRequest struct {
	metadata.PartitionID
	Offset int64 `json:"offset"`
}

// batchesReply has no batches if the log has none that is whole at that offset.
type batchesReply struct {
	Batches []byte `json:"batches"`
	// Damaged says that the replica knows of damage in its own log, there or elsewhere.
	Damaged bool `json:"damaged"`
}

func (m *Manager) readBatchesRoute() wire.Route {
	return wire.JSONRoute(apikey.ReadBatches, "ReadBatches", func(_ context.Context, _ *wire.Conn, r batchesRequest) (batchesReply, error) {
		p := m.lookup(r.PartitionID)
		if p == nil || p.log == nil {
			return batchesReply{}, kerr.ReplicaNotAvailable
		}
		return p.readBatches(r.Offset)
	})
}

func (p *Partition) readBatches(offset int64) (reply batchesReply, err error) {
	slice, err := p.log.Read(offset, p.log.End(), mendBytes, true)
	if err == nil {
		defer slice.Release()
		reply.Batches, err = slice.AppendTo(nil)
	}
	err = p.readFailed(err)
	reply.Damaged = p.log.Damage() != nil
	if _, refused := errors.AsType[*storage.Damage](err); refused || errors.Is(err, kerr.OffsetOutOfRange) {
		return reply, nil
	}
	return reply, err
}

func (m *Manager) fetchBatches(ctx context.Context, broker int32, r batchesRequest) (reply batchesReply, err error) {
	b := m.view.Load().image.Broker(broker)
	if b == nil {
		return reply, kerr.BrokerNotAvailable
	}
	ctx, cancel := context.WithTimeout(ctx, mendTimeout)
	defer cancel()
	client, err := m.dialer.On(b.InterBrokerListener).Dial(ctx, b.InternalAddress())
	if err != nil {
		return reply, err
	}
	defer client.Close()
	err = wire.CallJSON(ctx, client, apikey.ReadBatches, r, &reply)
	return reply, err
}

// attempt is the outcome of one try at mending a batch.
type attempt struct {
	mended bool
	// unanswered is set if a replica could not be asked.
	unanswered bool
	// recopy is set if only copying the log again can help: the leader's is sound
	// but has other bytes, as after compaction, or the cluster's level allows no asking.
	recopy bool
}

// repair makes one attempt to get the damage out of the log. If some is left, the refresh at its end starts the next.
func (p *Partition) repair(ctx context.Context, d *damage) {
	a, err := p.mend(ctx)
	if err == nil && !a.mended {
		err = p.rewrite(a.recopy)
	}
	if err != nil && ctx.Err() == nil {
		p.logEvent(slog.LevelWarn, event.Disk, "Broker %d cannot repair %s yet: %v", p.m.id, p, err)
	}
	p.mu.Lock()
	offset, pause := d.Offset, time.Duration(0)
	if left := p.log.Damage(); left != nil {
		d.Damage = left
		if !a.mended {
			d.pause = wait.Backoff{Min: firstMendRetry, Max: reportInterval}.Next(d.pause)
			d.tried, pause = d.tried || !a.unanswered || time.Since(d.found) >= mendTimeout, d.pause
			p.logUnrepairable()
			p.maybeReport()
		}
	}
	p.mu.Unlock()
	if pause > 0 {
		d.retry.wait(ctx, pause)
	}
	p.mu.Lock()
	d.repairing = false
	p.mu.Unlock()
	p.refresh()
	if a.mended && p.log.Damage() == nil {
		p.scrubFrom(ctx, offset)
	}
}

// scrubFrom checks the rest of a log, since the scrub stops at the first damage.
func (p *Partition) scrubFrom(ctx context.Context, offset int64) {
	if rate := p.m.view.Load().config.Log.ScrubRate; rate != 0 {
		_ = p.log.Verify(ctx, offset, p.log.End(), new(throttle).pace(func() int64 { return rate })) // The log remembers what it finds.
		p.refresh()
	}
}

// mend asks each other replica for the damaged batch, and then tries to restore its header from the log's indexes.
func (p *Partition) mend(ctx context.Context) (a attempt, err error) {
	d := p.log.Damage()
	if d == nil {
		return a, nil
	}
	p.mu.Lock()
	replicas, leader := p.state.Replicas, p.state.Leader
	p.mu.Unlock()
	if !p.m.view.Load().level2 {
		replicas, a.recopy = nil, true
	}
	for _, id := range replicas {
		if id == p.m.id {
			continue
		}
		reply, err := p.m.fetchBatches(ctx, id, batchesRequest{p.id, d.Offset})
		if err != nil {
			a.unanswered = true
			continue
		}
		a.recopy = a.recopy || id == leader && !reply.Damaged
		a.mended, err = p.overwrite(d, fmt.Sprintf("broker %d's copy", id), func() (storage.Repaired, error) { return p.log.Repair(reply.Batches) })
		if a.mended || err != nil {
			return a, err
		}
	}
	a.mended, err = p.overwrite(d, "the offsets and leader epochs that it has on record", p.log.RepairHeader)
	return a, err
}

// overwrite runs a mend while nothing else changes the log.
func (p *Partition) overwrite(d *storage.Damage, source string, mend func() (storage.Repaired, error)) (bool, error) {
	var done storage.Repaired
	err := p.changeLog(time.Now(), func() bool { return !p.closed }, func() (err error) {
		done, err = mend()
		return err
	}, func(time.Time, error) {
		if done.Batches == 0 {
			return
		}
		kept := ""
		if done.Aside != "" {
			kept = " The damaged bytes are kept in " + done.Aside + "."
		}
		p.logEvent(slog.LevelWarn, event.Repair, "Broker %d mended %s at offset %d from %s.%s", p.m.id, p, d.Offset, source, kept)
		if d.Blocking {
			p.resign() // A leader leads anew, from the log's true end.
		}
	})
	return done.Batches > 0, err
}
