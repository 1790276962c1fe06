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
	"github.com/tidemark-log/tidemark/internal/base/invariants"
	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/broker/replica/isr"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/storage"
)

// AnyEpoch stands in place of a leader epoch, and skips the check of it.
const AnyEpoch int32 = -1

// Partition is this broker's replica of one partition. It takes the locks, switches
// roles, and hands each call to the role that serves it.
//
// It is safe for concurrent use. Once the replica is removed it refuses everything,
// so a caller that keeps it must look it up again after an error.
type Partition struct {
	localReplica
	appendMu     vfs.Mutex       // held by changeLog
	unassignedBy *metadataUpdate // set while it stays only to be drained; guarded by Manager.applying
	traffic      traffic
	replicated   atomic.Int64 // bytes, as a follower

	// Guarded by mu. At most one of leader and follower is set.
	leader    *leader
	follower  *follower
	remotes   remoteReplicas
	move      *move
	placed    time.Time // when an operator last chose its directory
	reported  report
	reporting bool // it is on the manager's list of partitions to report
}

// localReplica is the state that a replica has in any role. Each role embeds it,
// and has no way from there to the other role.
type localReplica struct {
	m     *Manager
	self  partitionRef
	id    metadata.PartitionID
	topic string
	log   *storage.Log // nil if it could not be opened; then offline is set

	mu     sync.Mutex
	state  *metadata.Partition
	drain  atomic.Pointer[drain] // holds newer state that is put off; changed under mu
	config *config.Topic
	minISR int
	epoch  int32 // the leader epoch of the current role
	// resigned is its state as leader, if it gave up that role and the epoch still goes on.
	resigned       *isr.Leader
	closed         bool  // it will never have a role again
	offline        error // why the log cannot be used
	damage         *damage
	remote         *remoteLog // set while it leads, or is about to, a topic that uses the bucket
	cleaned        cleanerProgress
	watchers       []*watch
	fetchThrottled bool // as a follower
	ticking        bool // it is on the manager's list of partitions with deadlines

	// Each is zero while its condition does not hold.
	writingSince, flushingSince, dirtySince, fullSince time.Time

	// Callbacks for unlock to run.
	completed   []waiter
	roleChanged bool
}

// partitionRef is as much of a Partition as a role needs to put it on a queue.
type partitionRef interface {
	checkDeadlines(tick) (more bool)
	addToResponse(*responseBuilder)
	Verify(ctx context.Context, from, to int64)
}

// String returns the partition's name as Kafka writes it.
func (r *localReplica) String() string { return fmt.Sprintf("%s-%d", r.topic, r.id.Index) }

// ID identifies the partition.
func (p *Partition) ID() metadata.PartitionID { return p.id }

// waiterLists holds empty lists, in which unlock takes waiters out from under mu.
var waiterLists = sync.Pool{New: func() any { return new([]waiter) }}

// unlock releases mu, and then runs the callbacks that fell due under it.
func (p *Partition) unlock() {
	if invariants.Enabled() {
		p.checkRole()
	}
	if len(p.completed) == 0 && !p.roleChanged {
		p.mu.Unlock()
		return
	}
	list := waiterLists.Get().(*[]waiter)
	completed, roleChanged := append(*list, p.completed...), p.roleChanged
	clear(p.completed)
	p.completed, p.roleChanged = p.completed[:0], false
	p.mu.Unlock()

	// A connection's responses leave in order, so with the oldest last they share a write.
	for i := len(completed) - 1; i >= 0; i-- {
		completed[i].done(completed[i].err)
	}
	clear(completed)
	*list = completed[:0]
	waiterLists.Put(list)
	if roleChanged {
		p.m.listeners.notify()
	}
}

// checkRole panics if the replica has a role that its metadata does not give it.
func (p *Partition) checkRole() {
	leads, follows, elected := p.leader != nil, p.follower != nil, p.state.Leader == p.m.id
	if leads && !elected || follows && elected || (leads || follows) && (p.closed || p.epoch > p.state.LeaderEpoch) {
		panic(fmt.Sprintf("broker %d, %s: leads=%t follows=%t closed=%t in epoch %d, but broker %d leads epoch %d",
			p.m.id, p, leads, follows, p.closed, p.epoch, p.state.Leader, p.state.LeaderEpoch))
	}
}

// changeLog is how every role writes to the log. It runs begin under mu and, if that
// agrees, write without mu and then end under mu. A role may end during the write, but
// none starts before end has run, since a role starts from the log's end.
func (p *Partition) changeLog(now time.Time, begin func() bool, write func() error, end func(now time.Time, err error)) error {
	p.appendMu.Lock()
	p.mu.Lock()
	defer p.unlock()
	defer p.appendMu.Unlock()
	if !begin() {
		return nil
	}
	if p.writingSince = now; p.leader != nil {
		p.startTicking()
	}

	p.mu.Unlock()
	err := write()
	p.mu.Lock()

	now = time.Now()
	if end != nil {
		end(now, err)
	}
	p.writingSince = time.Time{}
	p.checkDisk(now, err)
	if err != nil || p.epoch != p.state.LeaderEpoch || p.leader == nil && p.follower == nil {
		p.updateRole(now)
	}
	return err
}

// checkEpoch compares the leader epoch that a request names with the partition's (KIP-320).
func (r *localReplica) checkEpoch(epoch int32) error {
	switch {
	case r.closed:
		return kerr.NotLeaderForPartition
	case r.offline != nil:
		return r.offline
	case epoch < 0 || epoch == r.epoch:
		return nil
	case epoch < r.epoch:
		return kerr.FencedLeaderEpoch
	default:
		return kerr.UnknownLeaderEpoch
	}
}

// checkLeader is checkEpoch for a request that only the leader may serve.
func (p *Partition) checkLeader(epoch int32) error {
	err := p.checkEpoch(epoch)
	if err == nil && p.leader == nil {
		return kerr.NotLeaderForPartition
	}
	return err
}

func (r *localReplica) usable() bool   { return !r.closed && r.offline == nil }
func (r *localReplica) assigned() bool { return slices.Contains(r.state.Replicas, r.m.id) }

// electable reports whether the controller counts on that broker's log to hold
// committed records.
func (r *localReplica) electable(broker int32) bool {
	return slices.Contains(r.state.ISR, broker) || slices.Contains(r.state.ELR, broker) ||
		slices.Contains(r.state.LastKnownELR, broker)
}

func (r *localReplica) logEvent(level slog.Level, kind event.Kind, format string, args ...any) {
	r.logEventFor(r.m.id, level, kind, format, args...)
}

func (r *localReplica) logEventFor(broker int32, level slog.Level, kind event.Kind, format string, args ...any) {
	r.m.logger.LogAttrs(context.Background(), level, fmt.Sprintf(format, args...),
		kind.Attr(), slog.String("topic", r.topic), slog.Int("partition", int(r.id.Index)), slog.Int("broker", int(broker)))
}
