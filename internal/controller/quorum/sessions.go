package quorum

import (
	"fmt"
	"maps"
	"time"

	"github.com/tidemark-log/tidemark/internal/controller"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// sessionTicks make up a session timeout. Time is counted in ticks that the controller
// has run, not read off the clock, so a pause of the controller itself counts as one
// tick and fences nobody.
const sessionTicks = 12

// sessions tracks the brokers' heartbeats, like Kafka's BrokerHeartbeatManager. The
// active controller fences and unfences brokers to match it.
type sessions struct {
	monitor
	timeout time.Duration
	byID    map[int32]*session

	lastRefusedID    int32
	lastRefusedEpoch int64
	lastRefusal      time.Time
}

type session struct {
	epoch       int64
	heartbeats  uint64
	missedTicks int    // Ticks since the last heartbeat.
	deadReason  string // Why it is taken for dead, or "".
	ready       bool
	stopping    bool
	shortLease  bool
	fencing     bool      // The last decision was to fence it. That may take several commits, and no heartbeat can undo it.
	late        time.Time // When a heartbeat last came overdue.

	applied         metadata.Position
	heard, caughtUp time.Time
}

// of returns a registration's session, under the lock. A superseded registration gets
// one that is not stored.
func (s *sessions) of(b *metadata.Broker) *session {
	current := s.byID[b.ID]
	if current != nil && current.epoch == b.Epoch {
		return current
	}
	fresh := &session{epoch: b.Epoch}
	if b.Fenced {
		fresh.deadReason = "it has not been heard from"
	}
	if current == nil || current.epoch < b.Epoch {
		s.byID[b.ID] = fresh
	}
	return fresh
}

// peek returns a copy of a registration's session.
func (s *sessions) peek(b *metadata.Broker) session {
	s.Lock()
	defer s.Unlock()
	return *s.of(b)
}

// recordHeartbeat notes a heartbeat, and reports whether the broker should be unfenced.
func (s *sessions) recordHeartbeat(b *metadata.Broker, ready, shortLease bool) bool {
	s.Lock()
	defer s.Unlock()
	session := s.of(b)
	if session.overdue() {
		session.late = time.Now()
	}
	if b.ID == s.lastRefusedID && b.Epoch > s.lastRefusedEpoch {
		s.lastRefusal = time.Time{} // It did restart, so its refusal says nothing about the network.
	}
	session.heartbeats++
	session.shortLease = shortLease
	session.missedTicks, session.deadReason, session.ready, session.heard = 0, "", ready, time.Now()
	return b.Fenced && session.mayUnfence()
}

func (s *session) mayUnfence() bool { return s.deadReason == "" && s.ready && !s.stopping }

// backdate starts a session with some time already used. Two thirds always remain, as
// it may have been this node that was paused.
func (s *sessions) backdate(b *metadata.Broker, silent time.Duration) {
	s.Lock()
	defer s.Unlock()
	s.of(b).missedTicks = min(int(silent*sessionTicks/s.timeout), sessionTicks/3)
}

func (s *sessions) tick() {
	s.update(func() {
		for _, session := range s.byID {
			if session.missedTicks++; session.missedTicks > sessionTicks && session.deadReason == "" {
				session.deadReason = fmt.Sprintf("no heartbeat for %v", s.timeout)
			}
		}
	})
}

// markDead acts on a probe that found a broker dead, unless a heartbeat has come
// since the given count. When several brokers refuse together, the network is
// the likelier cause, so all but the first are left to time out.
func (s *sessions) markDead(b *metadata.Broker, heartbeats uint64, found probeResult) {
	s.update(func() {
		session := s.of(b)
		switch {
		case session.heartbeats != heartbeats || session.deadReason != "":
		case found == probeReplaced:
			session.deadReason = "its process has restarted"
		case found == probeRefused && (s.lastRefusedID == b.ID || time.Since(s.lastRefusal) > s.timeout/3):
			session.deadReason = "its port refuses connections, so its process is gone"
			s.lastRefusedID, s.lastRefusedEpoch, s.lastRefusal = b.ID, b.Epoch, time.Now()
		}
	})
}

// pendingEvents returns the Fence and Unfence events that make the image agree with the sessions
// and with Term.Holds.
func (s *sessions) pendingEvents(image *metadata.Image, holds func(*metadata.Broker) bool) (events []controller.Event) {
	s.Lock()
	defer s.Unlock()
	for b := range image.Brokers() {
		session := s.of(b)
		if session.deadReason == "" && !holds(b) {
			session.deadReason = "its session with the metadata store has ended"
		}
		session.fencing = !b.Fenced && session.deadReason != ""
		switch {
		case session.fencing:
			events = append(events, controller.Fence{Broker: b.ID, Epoch: b.Epoch, Reason: session.deadReason})
		case b.Fenced && session.mayUnfence():
			events = append(events, controller.Unfence{Broker: b.ID, Epoch: b.Epoch})
		}
	}
	maps.DeleteFunc(s.byID, func(id int32, _ *session) bool { return image.Broker(id) == nil })
	return events
}

// noteApplied records how far a broker has got, of the metadata up to head.
func (s *sessions) noteApplied(b *metadata.Broker, applied, head metadata.Position) {
	s.update(func() {
		session := s.of(b)
		if session.applied = applied; applied == head {
			session.caughtUp = time.Now()
		}
	})
}

// allApplied reports, under the lock, whether every broker that serves clients
// has applied a position.
func (s *sessions) allApplied(position metadata.Position) bool {
	for _, session := range s.byID {
		if session.deadReason == "" && !session.stopping && session.applied.Compare(position) < 0 {
			return false
		}
	}
	return true
}
