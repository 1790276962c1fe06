package replica

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// Routes returns the requests by which other replicas copy from this broker.
func (m *Manager) Routes() []wire.Route {
	return []wire.Route{{
		Key: replicateKey, MinVersion: replicateVersion, MaxVersion: replicateVersion,
		Name: "Replicate", Handler: m.handleReplicate, Pipelined: true,
	}, m.readBatchesRoute()}
}

// fetchSession is the leader's end of one follower's connection.
//
// Waking a goroutine costs more than sending a small batch. So the goroutine that
// appends, or that reads the request, builds the response if the page cache has the
// records. All other responses are left to the session's own goroutine.
type fetchSession struct {
	m             *Manager
	broker        int32
	wake          signal
	throttleTimer *time.Timer
	afterBurst    func()       // respondInline, bound once
	lazyRound     atomic.Int64 // how often the lazy list has been emptied; changed under mu

	mu            sync.Mutex
	parked        *wire.Request // the request to respond to
	header        requestHeader
	throttleUntil time.Time
	silent        bool // nothing was sent in this maxWait
	heartbeatDue  bool // nothing was sent in the last, so even an empty response goes
	// Partitions with something to send, in the order of their turns. The lazy
	// ones can wait for maxWait.
	urgent, lazy, throttled []partitionRef
	cold                    bool // some urgent records may have to come from the disk
	responding              bool // a goroutine is building a response, and owns the two fields below

	turn    []partitionRef
	builder responseBuilder
}

type sessionKey struct{}

func (m *Manager) handleReplicate(r *wire.Request) {
	h, fetches, err := readRequest(r.Body)
	if err != nil {
		r.Drop(err)
		return
	}
	s, _ := r.Conn.Value(sessionKey{}).(*fetchSession)
	if s == nil {
		s = m.openSession(r.Conn, h)
	}
	if s.broker != h.broker {
		r.Drop(errMalformed)
		return
	}
	now := time.Now()
	for len(fetches.Src) > 0 {
		if err := m.routeFetch(s, h.brokerEpoch, readFetchRequest(&fetches), now); err != nil {
			r.Drop(err)
			return
		}
	}
	s.park(r, h, now)
	r.Conn.AfterBurst(s.afterBurst)
}

func (m *Manager) openSession(conn *wire.Conn, h requestHeader) *fetchSession {
	s := &fetchSession{m: m, broker: h.broker, wake: newSignal(), throttleTimer: time.NewTimer(h.maxWait)}
	s.afterBurst = s.respondInline
	conn.SetValue(sessionKey{}, s)
	conn.Exempt()
	conn.OnClose(func() { m.closeSession(s) })
	started := m.tasks.start(func(ctx context.Context) {
		s.run(ctx, conn.Context().Done(), h.maxWait)
		conn.Close(nil)
	})
	if !started {
		conn.Close(nil)
	}
	return s
}

func (s *fetchSession) park(r *wire.Request, h requestHeader, now time.Time) {
	s.mu.Lock()
	replaced := s.parked
	s.parked, s.header, s.throttleUntil = r, h, now.Add(h.throttleDelay)
	s.mu.Unlock()
	if replaced != nil {
		replaced.NoReply()
	}
}

// addUrgent queues a partition. Without wake, the caller must call wakeOrDefer.
func (s *fetchSession) addUrgent(p partitionRef, cold, wake bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.urgent, s.cold = append(s.urgent, p), s.cold || cold
	if wake && s.due() {
		s.wake.raise()
	}
}

// addLazy queues a partition, and returns the lazyRound that will take it off the list.
func (s *fetchSession) addLazy(p partitionRef) (until int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lazy = append(s.lazy, p)
	return s.lazyRound.Load() + 1
}

// wakeOrDefer leaves a response that is due to the batcher, or without one to the session's goroutine.
func (s *fetchSession) wakeOrDefer(b *AppendBatcher) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case !s.due():
	case b == nil:
		s.wake.raise()
	case !slices.Contains(b.sessions, s):
		b.sessions = append(b.sessions, s)
	}
}

// run sends the responses that nobody else does. Every maxWait it sends the lazy
// partitions, or else an empty response as a heartbeat.
func (s *fetchSession) run(ctx context.Context, closed <-chan struct{}, maxWait time.Duration) {
	defer context.AfterFunc(ctx, s.wake.raise)()
	defer s.throttleTimer.Stop()
	ticker := time.NewTicker(maxWait)
	defer ticker.Stop()
	for ctx.Err() == nil {
		select {
		case <-closed:
			return
		case <-s.wake:
		case <-s.throttleTimer.C:
			s.requeue(false)
		case <-ticker.C:
			s.requeue(true)
		}
		s.respond(true)
	}
}

// requeue gives a turn to the throttled partitions and, after maxWait, to the lazy ones.
func (s *fetchSession) requeue(maxWaitPassed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cold = s.cold || len(s.throttled) > 0
	s.urgent, s.throttled = append(s.urgent, s.throttled...), nil
	if maxWaitPassed {
		s.urgent, s.lazy = append(s.urgent, s.lazy...), nil
		s.lazyRound.Add(1)
		s.heartbeatDue, s.silent = s.silent, true
	}
}

// respondInline responds on the caller's goroutine, unless that might wait for the disk.
func (s *fetchSession) respondInline() { s.respond(false) }

// respond answers the parked request, if there is one and a reason to. Partitions
// that do not fit keep their place at the head of the list.
func (s *fetchSession) respond(mayBlock bool) {
	r, heartbeat := s.beginResponse(mayBlock)
	if r == nil {
		return
	}
	b, response, served := &s.builder, s.builder.response, 0
	for ; served < len(s.turn) && response.Len() < int64(b.header.maxBytes); served++ {
		s.turn[served].addToResponse(b)
	}
	send := heartbeat || response.Len() > 0

	s.mu.Lock()
	s.cold = s.cold || served < len(s.turn)
	s.urgent, s.throttled = slices.Insert(s.urgent, 0, s.turn[served:]...), append(s.throttled, b.throttled...)
	if b.throttleFor > 0 {
		s.throttleTimer.Reset(b.throttleFor)
	}
	clear(s.turn)
	s.responding, s.silent = false, s.silent && !send
	if !send && s.parked == nil {
		s.parked, r = r, nil
	}
	if s.due() {
		s.wake.raise()
	}
	s.mu.Unlock()

	if send {
		r.Send(response)
		return
	}
	response.Release()
	if r != nil {
		r.NoReply()
	}
}

func (s *fetchSession) due() bool { return s.parked != nil && (len(s.urgent) > 0 || s.heartbeatDue) }

// beginResponse takes the parked request and the urgent list, or returns nil.
func (s *fetchSession) beginResponse(mayBlock bool) (r *wire.Request, heartbeat bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.due() || s.responding {
		return nil, false
	}
	if s.cold && !mayBlock {
		s.wake.raise()
		return nil, false
	}
	s.builder = responseBuilder{session: s, header: s.header, throttleUntil: s.throttleUntil, response: wire.NewResponse()}
	s.builder.response.Cached = !s.cold
	r, heartbeat = s.parked, s.heartbeatDue
	s.parked, s.heartbeatDue, s.cold, s.responding = nil, false, false, true
	s.turn, s.urgent = s.urgent, s.turn[:0]
	return r, heartbeat
}
