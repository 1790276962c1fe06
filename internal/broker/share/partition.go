package share

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/broker/replica"
	"github.com/tidemark-log/tidemark/internal/broker/share/inflight"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// errNotLeader is for any share partition that has been dropped. On it, every client
// forgets what it held there and fetches again.
var errNotLeader error = kerr.NotLeaderForPartition

// group is one share group on one leader.
type group struct {
	id       string
	settings atomic.Pointer[groupSettings]

	// Guarded by Service.mu.
	partitions map[Key]*partition
	next       *round // the write that has yet to begin, if any
	writing    bool   // a goroutine is in runWriter
}

type groupSettings struct {
	*config.Group
	image *metadata.Image
}

func (s *Service) settings(g *group) *config.Group {
	image, known := s.image(), g.settings.Load()
	if known == nil || known.image != image {
		known = &groupSettings{image.GroupSettings(s.opts.Config(), g.id), image}
		g.settings.Store(known)
	}
	return known.Group
}

// LockDuration returns for how long a group's members hold what they acquire.
func (s *Service) LockDuration(id string) time.Duration {
	s.mu.Lock()
	g := s.groups[id]
	s.mu.Unlock()
	if g == nil {
		g = &group{id: id}
	}
	return s.settings(g).Share.LockDuration
}

// partition is one group's records in one partition, during one leader epoch.
type partition struct {
	Key
	service *Service
	group   *group
	log     *replica.Partition
	epoch   int32
	token   int64 // only the writer uses it

	// reading lets one fetch at a time plan, read and acquire, so that no two read the same records.
	reading vfs.Mutex

	// Guarded by Service.mu.
	users          int
	queuedIn       *round
	writingLetters bool

	mu      sync.Mutex
	window  *inflight.Window // nil until it is loaded
	dropped error
	idle    map[*item]struct{} // those that found nothing to acquire
	stalled bool               // one of them, for want of room in the window
	timer   *time.Timer
	timerAt time.Time
}

// attach returns a group's share partition, which begins to load if it is new. Detach it afterwards.
func (s *Service) attach(groupID string, key Key) (*partition, error) {
	log, err := s.opts.Replicas.Partition(key.Topic, key.Partition)
	if err != nil {
		return nil, err
	}
	tail, err := log.Tail(replica.AnyEpoch)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return nil, errNotLeader
	}
	if g := s.groups[groupID]; g != nil {
		if old := g.partitions[key]; old != nil && (old.log != log || old.epoch < tail.Epoch) {
			s.dropLocked(old, errNotLeader)
		}
	}
	g := s.groups[groupID]
	if g == nil {
		g = &group{id: groupID, partitions: map[Key]*partition{}}
		s.groups[groupID] = g
	}
	p := g.partitions[key]
	if p == nil {
		p = &partition{Key: key, service: s, group: g, log: log, epoch: tail.Epoch, idle: map[*item]struct{}{}}
		g.partitions[key] = p
	}
	p.users++
	s.queueLocked(p) // If it was loaded long ago, this finds out whether it has been reset since.
	return p, nil
}

// detach releases what a member holds. The writer drops a partition that is left without users.
func (s *Service) detach(p *partition, it *item, member string) {
	_ = p.use(func(w *inflight.Window) { w.ReleaseAll(member) }) // A dropped partition has no locks.
	s.mu.Lock()
	defer s.mu.Unlock()
	p.mu.Lock()
	delete(p.idle, it)
	p.mu.Unlock()
	p.users--
	s.queueLocked(p)
}

func (s *Service) drop(p *partition, cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dropLocked(p, cause)
}

// dropLocked ends a share partition. Its users are told the cause, and the next one loads it anew.
func (s *Service) dropLocked(p *partition, cause error) {
	g := p.group
	if g.partitions[p.Key] != p {
		return
	}
	if delete(g.partitions, p.Key); len(g.partitions) == 0 {
		delete(s.groups, g.id)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.dropped = cause
	if p.timer != nil {
		p.timer.Stop()
	}
	p.wakeIdle()
}

// err returns why the partition has been dropped, or nil.
func (p *partition) err() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.dropped
}

// checkLeader is err, after dropping the partition if this broker's epoch as its leader is over.
func (p *partition) checkLeader() error {
	if _, err := p.log.Tail(p.epoch); err != nil {
		p.service.drop(p, errNotLeader)
	}
	return p.err()
}

// use runs op on the window, unless the partition is still loading or has been dropped.
func (p *partition) use(op func(*inflight.Window)) error {
	settings := p.service.settings(p.group)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.dropped != nil || p.window == nil {
		return p.dropped
	}
	p.window.Rules = inflight.Rules{
		LockDuration: settings.Share.LockDuration, DeliveryLimit: settings.Share.DeliveryLimit, MaxLocks: settings.Share.MaxRecordLocks,
		Renew: settings.Share.Renew, DeadLetters: settings.DeadLetters.Topic != "",
	}
	op(p.window)
	return nil
}

// acknowledge applies a member's acknowledgements. They count once a write has followed.
func (p *partition) acknowledge(member string, acks []inflight.Ack) error {
	if err := p.checkLeader(); err != nil {
		return err
	}
	refusal := errcode.New(kerr.InvalidRecordState, "This member holds no records of the partition on this broker.")
	if err := p.use(func(w *inflight.Window) {
		refusal = w.Acknowledge(member, acks, time.Now())
		p.setTimer()
	}); err != nil {
		return err
	}
	return refusal
}

func (p *partition) holds(member string) (holds bool) {
	_ = p.use(func(w *inflight.Window) { holds = w.Holds(member) }) // A dropped partition has no locks.
	return holds
}

// setTimer only ever brings the timer forward: waking early does no harm.
func (p *partition) setTimer() {
	at := p.window.Deadline()
	if at.IsZero() || !p.timerAt.IsZero() && !at.Before(p.timerAt) {
		return
	}
	if p.timerAt = at; p.timer == nil {
		p.timer = time.AfterFunc(time.Until(at), p.expire)
	} else {
		p.timer.Reset(time.Until(at))
	}
}

func (p *partition) expire() {
	changed := false
	_ = p.use(func(w *inflight.Window) { // A dropped partition has no locks.
		before := w.Changes()
		w.Expire(time.Now())
		changed, p.timerAt = w.Changes() != before, time.Time{}
		p.setTimer()
	})
	if changed {
		p.service.queue(p)
	}
}

// offer wakes the idle users if records have come back, or room for more. They learn of new records from the log.
func (p *partition) offer() {
	if plan, ok := p.window.Plan(1, true); ok && (p.stalled || plan.First < p.window.End()) {
		p.wakeIdle()
	}
}

func (p *partition) wakeIdle() {
	for it := range p.idle {
		it.due.add(it)
	}
	clear(p.idle)
	p.stalled = false
}
