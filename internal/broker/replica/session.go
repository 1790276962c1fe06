package replica

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// Routes returns the requests by which followers copy from this broker.
func (m *Manager) Routes() []wire.Route {
	return []wire.Route{{
		Key: replicateKey, MinVersion: replicateVersion, MaxVersion: replicateVersion,
		Name: "Replicate", Handler: m.handleReplicate, Pipelined: true,
	}, m.readBatchesRoute()}
}

// session is the leader's end of one follower's connection.
//
// Waking a goroutine costs more than sending a small batch. So whoever brings
// the news or the request builds the reply, if it needs only the page cache.
// All other replies are left to the session's own goroutine.
type session struct {
	m        *Manager
	broker   int32
	wake     signal
	released *time.Timer // when a throttle lets go
	atLull   func()      // hurry, bound once

	mu            sync.Mutex
	parked        *wire.Request // the request to reply to
	terms         terms
	throttleUntil time.Time
	silent        bool // nothing was sent since the last beat
	overdue       bool // the follower is owed a sign of life
	// Partitions with news, each in the order of its turn.
	urgent, lazy []*Partition
	held         []*Partition // by a throttle
	cold         bool         // some urgent news may have to come from the disk
	replying     bool         // a goroutine is building a reply, and owns turn
	turn         []*Partition
}

type sessionKey struct{}

func (m *Manager) handleReplicate(r *wire.Request) {
	t, asks, err := readRequest(r.Body)
	if err != nil {
		r.Drop(err)
		return
	}
	s, _ := r.Conn.Value(sessionKey{}).(*session)
	if s == nil {
		s = m.openSession(r.Conn, t)
	}
	if s.broker != t.broker {
		r.Drop(errMalformed)
		return
	}
	now := time.Now()
	for len(asks) > 0 {
		if err := m.route(s, t.brokerEpoch, asks.ask(), now); err != nil {
			r.Drop(err)
			return
		}
	}
	s.park(r, t, now)
	r.Conn.AtLull(s.atLull)
}

func (m *Manager) openSession(conn *wire.Conn, t terms) *session {
	s := &session{m: m, broker: t.broker, wake: newSignal(), released: time.NewTimer(t.maxWait)}
	s.atLull = s.hurry
	conn.SetValue(sessionKey{}, s)
	conn.Exempt()
	conn.OnClose(func() { m.hangUp(s) })
	started := m.tasks.start(func(ctx context.Context) {
		s.run(ctx, conn.Context().Done(), t.maxWait)
		conn.Close(nil)
	})
	if !started {
		conn.Close(nil)
	}
	return s
}

func (s *session) park(r *wire.Request, t terms, now time.Time) {
	s.mu.Lock()
	replaced := s.parked
	s.parked, s.terms, s.throttleUntil = r, t, now.Add(t.throttleDelay)
	s.mu.Unlock()
	if replaced != nil {
		replaced.NoReply()
	}
}

// list notes urgent news, and may leave it to the caller to see to the reply.
func (s *session) list(p *Partition, cold, alert bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.urgent, s.cold = append(s.urgent, p), s.cold || cold
	if alert && s.due() {
		s.wake.raise()
	}
}

// alert sees to a reply that is due: by the courier, if there is one.
func (s *session) alert(by *Courier) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case !s.due():
	case by == nil:
		s.wake.raise()
	case !slices.Contains(by.sessions, s):
		by.sessions = append(by.sessions, s)
	}
}

func (s *session) listLazily(p *Partition) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lazy = append(s.lazy, p)
}

// run sends the replies that nobody else does. On each beat it sends the news
// that could wait, or else a sign of life.
func (s *session) run(ctx context.Context, closed <-chan struct{}, maxWait time.Duration) {
	defer context.AfterFunc(ctx, s.wake.raise)()
	defer s.released.Stop()
	beat := time.NewTicker(maxWait)
	defer beat.Stop()
	for ctx.Err() == nil {
		select {
		case <-closed:
			return
		case <-s.wake:
		case <-s.released.C:
			s.requeue(false)
		case <-beat.C:
			s.requeue(true)
		}
		s.reply(true)
	}
}

// requeue gives a turn to the partitions that a throttle held back and, on a
// beat, to those with news that could wait.
func (s *session) requeue(beat bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cold = s.cold || len(s.held) > 0
	s.urgent, s.held = append(s.urgent, s.held...), nil
	if beat {
		s.urgent, s.lazy = append(s.urgent, s.lazy...), nil
		s.overdue, s.silent = s.silent, true
	}
}

// hurry replies on the caller's goroutine, unless that might wait for the disk.
func (s *session) hurry() { s.reply(false) }

// reply answers the parked request, if there is one and a reason to. Partitions
// that do not fit keep their place at the head of the list.
func (s *session) reply(mayWait bool) {
	r, b, overdue := s.beginReply(mayWait)
	if r == nil {
		return
	}
	served := 0
	for ; served < len(s.turn) && b.response.Len() < int64(b.terms.maxBytes); served++ {
		b.add(s.turn[served])
	}
	send := overdue || b.response.Len() > 0

	s.mu.Lock()
	s.cold = s.cold || served < len(s.turn)
	s.urgent, s.held = slices.Insert(s.urgent, 0, s.turn[served:]...), append(s.held, b.held...)
	if b.holdFor > 0 {
		s.released.Reset(b.holdFor)
	}
	clear(s.turn)
	s.replying, s.silent = false, s.silent && !send
	if !send && s.parked == nil {
		s.parked, r = r, nil
	}
	if s.due() {
		s.wake.raise()
	}
	s.mu.Unlock()

	if send {
		r.Send(b.response)
		return
	}
	b.response.Release()
	if r != nil {
		r.NoReply()
	}
}

func (s *session) due() bool { return s.parked != nil && (len(s.urgent) > 0 || s.overdue) }

// beginReply takes the parked request and the urgent list, or returns nil.
func (s *session) beginReply(mayWait bool) (r *wire.Request, b replyBuilder, overdue bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.due() || s.replying {
		return nil, b, false
	}
	if s.cold && !mayWait {
		s.wake.raise()
		return nil, b, false
	}
	b = replyBuilder{session: s, terms: s.terms, throttleUntil: s.throttleUntil, response: wire.NewResponse()}
	b.response.Cached = !s.cold
	r, overdue = s.parked, s.overdue
	s.parked, s.overdue, s.cold, s.replying = nil, false, false, true
	s.turn, s.urgent = s.urgent, s.turn[:0]
	return r, b, overdue
}
