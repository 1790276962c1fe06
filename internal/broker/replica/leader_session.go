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
		Key: replicateKey, MinVersion: int16(lockstep), MaxVersion: int16(streaming),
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
	version       version
	conn          *wire.Conn
	stream        *wire.Stream // carries the responses, unless the version is lockstep
	wake          signal
	throttleTimer *time.Timer
	afterBurst    func()       // respondInline, bound once
	lazyRound     atomic.Int64 // how often the lazy list has been emptied; changed under mu

	mu            sync.Mutex
	asked         bool          // a request has come since the last response
	parked        *wire.Request // that request, in lockstep
	window        window        // empty in lockstep
	header        requestHeader
	throttleUntil time.Time
	silent        bool // nothing was sent in this maxWait
	heartbeatDue  bool // nothing was sent in the last, so even an empty response goes
	// Partitions with something to send, in the order of their turns. The lazy
	// ones can wait for maxWait.
	urgent          [lanes][]partitionRef
	lazy, throttled []partitionRef
	lane            lane           // of the latest response
	cold            bool           // some records in the live lane may have to come from the disk
	unsent          *wire.Response // what the socket did not take, for the session's goroutine to finish
	ended           bool           // that goroutine has returned
	responding      bool           // a response is being built or written; its goroutine owns the two fields below

	turn    []partitionRef
	builder responseBuilder
}

type sessionKey struct{}

func (m *Manager) handleReplicate(r *wire.Request) {
	if err := m.replicate(r); err != nil {
		r.Drop(err)
	}
}

func (m *Manager) replicate(r *wire.Request) error {
	v := version(r.Version)
	h, fetches, err := readRequest(r.Body, v)
	if err != nil {
		return err
	}
	s, _ := r.Conn.Value(sessionKey{}).(*fetchSession)
	if s == nil {
		if s, err = m.openSession(r, h); err != nil {
			return err
		}
	}
	if s.broker != h.broker || s.version != v {
		return errMalformed
	}
	now := time.Now()
	for len(fetches.Src) > 0 {
		if err := m.routeFetch(s, h.brokerEpoch, readFetchRequest(&fetches, v), now); err != nil {
			return err
		}
	}
	r.Conn.AfterBurst(s.afterBurst)
	return s.accept(r, h, now)
}

func (m *Manager) openSession(r *wire.Request, h requestHeader) (s *fetchSession, err error) {
	conn := r.Conn
	s = &fetchSession{m: m, broker: h.broker, version: version(r.Version), conn: conn, wake: newSignal(), window: newWindow()}
	if s.version >= streaming {
		if s.stream, err = r.Stream(); err != nil {
			return nil, err
		}
		s.heartbeatDue = true // It measures the link.
	}
	s.afterBurst, s.throttleTimer = s.respondInline, time.NewTimer(h.maxWait)
	conn.SetValue(sessionKey{}, s)
	conn.Exempt()
	conn.OnClose(func() { m.closeSession(s) })
	if !m.tasks.start(func(ctx context.Context) { s.run(ctx, h.maxWait) }) {
		s.end()
	}
	return s, nil
}

// accept takes in a request's header, which allows a response.
func (s *fetchSession) accept(r *wire.Request, h requestHeader, now time.Time) error {
	s.mu.Lock()
	s.asked, s.header, s.throttleUntil = true, h, now.Add(h.throttleDelay)
	if s.stream == nil {
		s.parked, r = r, s.parked
	}
	possible := s.window.acked(h.receipt, now)
	s.mu.Unlock()
	if !possible {
		return errMalformed
	}
	if r != nil {
		r.NoReply()
	}
	return nil
}

// addUrgent queues a partition. Without wake, the caller must call wakeOrDefer.
func (s *fetchSession) addUrgent(p partitionRef, cold, wake bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if cold && s.window.distant() {
		s.urgent[backlogLane] = append(s.urgent[backlogLane], p)
	} else {
		s.urgent[liveLane], s.cold = append(s.urgent[liveLane], p), s.cold || cold
	}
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
func (s *fetchSession) run(ctx context.Context, maxWait time.Duration) {
	defer s.end()
	defer context.AfterFunc(ctx, func() { s.conn.Close(nil) })()
	ticker := time.NewTicker(maxWait)
	defer ticker.Stop()
	for closed := s.conn.Context().Done(); ; {
		select {
		case <-closed:
			return
		case <-s.wake:
		case <-s.throttleTimer.C:
			s.requeue(false)
		case <-ticker.C:
			s.requeue(true)
		}
		s.finishWriting()
		s.respond(true)
	}
}

func (s *fetchSession) end() {
	s.conn.Close(nil)
	s.throttleTimer.Stop()
	s.mu.Lock()
	s.ended = true
	s.mu.Unlock()
	s.finishWriting() // It fails at once, and frees the response.
}

// requeue gives a turn to the throttled partitions and, after maxWait, to the lazy ones.
func (s *fetchSession) requeue(maxWaitPassed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cold = s.cold || len(s.throttled) > 0
	s.urgent[liveLane], s.throttled = append(s.urgent[liveLane], s.throttled...), nil
	if maxWaitPassed {
		s.urgent[liveLane], s.lazy = append(s.urgent[liveLane], s.lazy...), nil
		s.lazyRound.Add(1)
		s.heartbeatDue, s.silent = s.silent, true
	}
}
