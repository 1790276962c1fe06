package replica

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/base/lock"
	"github.com/tidemark-log/tidemark/internal/broker/replica/isr"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/storage"
)

// AnyEpoch stands in place of a leader epoch, and skips the check of it.
const AnyEpoch int32 = -1

// Partition is this broker's replica of one partition. It is safe for
// concurrent use. Once the replica is removed it refuses everything, so a caller
// that keeps it must look it up again after an error.
type Partition struct {
	m     *Manager
	id    metadata.PartitionID
	topic string
	log   *storage.Log // nil if it could not be opened; then offline is set

	// unassignedBy is set while it stays only to be drained. Manager.applying guards it.
	unassignedBy *update

	pen lock.Mutex // held while changing the log

	mu      sync.Mutex
	state   *metadata.Partition
	config  *config.Topic
	minISR  int
	retired bool  // it will never have a role again
	removed bool  // it has left the manager's table
	offline error // why the log cannot be used
	compaction

	// The role. At most one of leader and fetcher is set.
	epoch   int32 // the leader epoch for which it was taken up
	leader  *isr.Leader
	fetcher *fetcher

	// As leader.
	ledSince   int32  // the first epoch of this unbroken leadership
	lines      []line // one for each follower that is asking, also before an election
	committing []waiter
	storing    []waiter
	confirming []waiter
	handOver   string    // why another replica should lead, until the controller is told
	handOverAt time.Time // when that was last asked for
	passing    bool      // passOn is running, and will alert the sessions
	verifying  bool      // it is checking a batch that a follower refused
	tailSent   time.Time // when it resigned, or last sent records to a draining follower

	// As follower.
	drain      atomic.Pointer[drain] // changed under mu
	asked      uint64                // the serial of the ask whose answer is awaited, or 0
	retryAt    time.Time             // set while it waits out a failure
	suspect    bool                  // the last answer held a bad batch
	prompted   bool                  // an answer has been applied since the last ask
	refused    bool                  // the operator has been told that it will not cut its log
	failing    time.Time             // since when no answer could be applied, or zero
	complained bool                  // the operator has been told of that

	// Each is the start of something still going on, or zero.
	writing, flushing, dirty, full time.Time

	damage   *damage
	move     *move
	reported concern
	watchers []*watch

	patrolled, concerned bool // it is on that queue of the manager's

	// What unlock has to do.
	finished []waiter
	announce bool
}

// String returns the partition's name as Kafka writes it.
func (p *Partition) String() string { return fmt.Sprintf("%s-%d", p.topic, p.id.Index) }

// ID identifies the partition.
func (p *Partition) ID() metadata.PartitionID { return p.id }

// waiterLists holds empty lists, in which unlock takes waiters out from under mu.
var waiterLists = sync.Pool{New: func() any { return new([]waiter) }}

// unlock releases mu, and then runs the callbacks that fell due under it.
func (p *Partition) unlock() {
	if len(p.finished) == 0 && !p.announce {
		p.mu.Unlock()
		return
	}
	list := waiterLists.Get().(*[]waiter)
	finished, announce := append(*list, p.finished...), p.announce
	clear(p.finished)
	p.finished, p.announce = p.finished[:0], false
	p.mu.Unlock()

	// A connection's replies leave in order, so with the oldest last they share a write.
	for i := len(finished) - 1; i >= 0; i-- {
		finished[i].done(finished[i].err)
	}
	clear(finished)
	*list = finished[:0]
	waiterLists.Put(list)
	if announce {
		p.m.leadership.deliver()
	}
}

// checkEpoch compares the leader epoch that a request names with the partition's.
func (p *Partition) checkEpoch(epoch int32) error {
	switch {
	case p.offline != nil && !p.retired:
		return p.offline
	case p.retired:
		return kerr.NotLeaderForPartition
	case epoch < 0 || epoch == p.epoch:
		return nil
	case epoch < p.epoch:
		return kerr.FencedLeaderEpoch
	default:
		return kerr.UnknownLeaderEpoch
	}
}

// checkLeader is checkEpoch for a request that only the leader may serve.
func (p *Partition) checkLeader(epoch int32) error {
	if err := p.checkEpoch(epoch); err != nil {
		return err
	}
	if p.leader == nil {
		return kerr.NotLeaderForPartition
	}
	return nil
}

// reliedOn reports whether the controller counts on that broker's log to hold
// committed records.
func (p *Partition) reliedOn(broker int32) bool {
	return slices.Contains(p.state.ISR, broker) || slices.Contains(p.state.ELR, broker) ||
		slices.Contains(p.state.LastKnownELR, broker)
}

// explain logs an event about this replica.
func (p *Partition) explain(level slog.Level, kind event.Kind, format string, args ...any) {
	p.explainFor(p.m.id, level, kind, format, args...)
}

func (p *Partition) explainFor(broker int32, level slog.Level, kind event.Kind, format string, args ...any) {
	p.m.logger.LogAttrs(context.Background(), level, fmt.Sprintf(format, args...),
		kind.Attr(), slog.String("topic", p.topic), slog.Int("partition", int(p.id.Index)), slog.Int("broker", int(broker)))
}
