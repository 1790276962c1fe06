package replica

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/tidemark-log/tidemark/internal/wire"
)

// Routes returns the request by which followers copy from this broker.
func (m *Manager) Routes() []wire.Route {
	return []wire.Route{{
		Key: replicateKey, MinVersion: replicateVersion, MaxVersion: replicateVersion,
		Name: "Replicate", Handler: m.handleReplicate, Pipelined: true,
	}}
}

// session is the leader's end of one follower's connection. Asks are heard on
// the connection's goroutine, which never waits for a disk; replies are built
// on the session's own.
type session struct {
	m      *Manager
	broker int32
	serial uint64
	wake   signal

	mu            sync.Mutex
	parked        *wire.Request // the request to reply to
	terms         terms
	throttleUntil time.Time
	overdue       bool // the follower is owed a sign of life
	// Partitions with news, each in the order of its turn.
	urgent, lazy []*Partition

	// These belong to the session's goroutine.
	turn []*Partition
	held []*Partition // by a throttle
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
}

func (m *Manager) openSession(conn *wire.Conn, t terms) *session {
	s := &session{m: m, broker: t.broker, serial: t.session, wake: newSignal()}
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
	if len(s.urgent) > 0 || s.overdue {
		s.wake.raise()
	}
	s.mu.Unlock()
	if replaced != nil {
		replaced.NoReply()
	}
}

func (s *session) list(p *Partition, urgent bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !urgent {
		s.lazy = append(s.lazy, p)
		return
	}
	s.urgent = append(s.urgent, p)
	if s.parked != nil {
		s.wake.raise()
	}
}

// run replies whenever there is urgent news and a request to carry it. On each
// beat it sends the other news too, or else a sign of life.
func (s *session) run(ctx context.Context, closed <-chan struct{}, maxWait time.Duration) {
	defer context.AfterFunc(ctx, s.wake.raise)()
	beat := time.NewTicker(maxWait)
	defer beat.Stop()
	var released <-chan time.Time
	for silent := false; ctx.Err() == nil; {
		select {
		case <-closed:
			return
		case <-s.wake:
		case <-released:
			released = nil
			s.requeue(false, false)
		case <-beat.C:
			s.requeue(true, silent)
			silent = true
		}
		sent, holdFor := s.reply()
		silent = silent && !sent
		if holdFor > 0 {
			released = time.After(holdFor)
		}
	}
}

// requeue gives a turn to the partitions that a throttle held back and, on a
// beat, to those with news that could wait.
func (s *session) requeue(beat, overdue bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.urgent, s.held = append(s.urgent, s.held...), nil
	if beat {
		s.urgent, s.lazy, s.overdue = append(s.urgent, s.lazy...), nil, overdue
	}
}

// reply answers the parked request, if there is one and a reason to. Partitions
// that do not fit keep their place at the head of the list.
func (s *session) reply() (sent bool, holdFor time.Duration) {
	s.mu.Lock()
	r, overdue := s.parked, s.overdue
	if r == nil || len(s.urgent) == 0 && !overdue {
		s.mu.Unlock()
		return false, 0
	}
	b := replyBuilder{session: s, terms: s.terms, throttleUntil: s.throttleUntil, response: wire.NewResponse()}
	s.parked, s.overdue = nil, false
	s.turn, s.urgent = s.urgent, s.turn[:0]
	s.mu.Unlock()

	served := 0
	for ; served < len(s.turn) && b.response.Len() < int64(b.terms.maxBytes); served++ {
		b.add(s.turn[served])
	}
	sent = overdue || b.response.Len() > 0

	s.mu.Lock()
	s.urgent = slices.Insert(s.urgent, 0, s.turn[served:]...)
	if !sent && s.parked == nil {
		s.parked, r = r, nil
	}
	if s.parked != nil && len(s.urgent) > 0 {
		s.wake.raise()
	}
	s.mu.Unlock()
	clear(s.turn)

	if sent {
		r.Send(b.response)
		return true, b.holdFor
	}
	b.response.Release()
	if r != nil {
		r.NoReply()
	}
	return false, b.holdFor
}
