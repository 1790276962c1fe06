package quorum

import (
	"fmt"
	"maps"
	"time"

	"github.com/tidemark-log/tidemark/internal/controller"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// sessionTicks make up a session timeout. Silence is counted in ticks that the
// controller was there for, not read off the clock, so its own pause of any
// length counts as one tick and fences nobody.
const sessionTicks = 12

// sessions is the active controller's opinion of which brokers live. The
// runner brings the metadata into line with it.
type sessions struct {
	monitor
	timeout time.Duration
	byID    map[int32]*session

	lastRefuser int32
	lastRefusal time.Time
}

type session struct {
	epoch    int64
	beats    uint64
	silence  int    // Ticks since the last heartbeat.
	gone     string // Why it is taken for dead, or "".
	ready    bool
	stopping bool

	applied         metadata.Position
	heard, caughtUp time.Time
}

// of returns a registration's session, under the lock. One that has been
// superseded gets a session that counts for nothing.
func (s *sessions) of(b *metadata.Broker) *session {
	current := s.byID[b.ID]
	if current != nil && current.epoch == b.Epoch {
		return current
	}
	fresh := &session{epoch: b.Epoch}
	if b.Fenced {
		fresh.gone = "it has not been heard from"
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

// beat notes a heartbeat, and reports whether the broker should be unfenced.
func (s *sessions) beat(b *metadata.Broker, ready bool) bool {
	s.Lock()
	defer s.Unlock()
	session := s.of(b)
	session.beats++
	session.silence, session.gone, session.ready, session.heard = 0, "", ready, time.Now()
	return b.Fenced && session.wantsWork()
}

func (s *session) wantsWork() bool { return s.gone == "" && s.ready && !s.stopping }

// backdate starts a session as already silent. Two thirds of it always remain,
// as the silence may have been this node's own pause.
func (s *sessions) backdate(b *metadata.Broker, silent time.Duration) {
	s.Lock()
	defer s.Unlock()
	s.of(b).silence = min(int(silent*sessionTicks/s.timeout), sessionTicks/3)
}

func (s *sessions) tick() {
	s.update(func() {
		for _, session := range s.byID {
			if session.silence++; session.silence > sessionTicks && session.gone == "" {
				session.gone = fmt.Sprintf("no heartbeat for %v", s.timeout)
			}
		}
	})
}

// bury acts on a probe that found a broker dead, unless a heartbeat has come
// since the given count. When several brokers refuse together, the network is
// the likelier cause, so all but the first are left to time out.
func (s *sessions) bury(b *metadata.Broker, beats uint64, found verdict) {
	s.update(func() {
		session := s.of(b)
		switch {
		case session.beats != beats || session.gone != "":
		case found == replaced:
			session.gone = "its process has restarted"
		case found == refused && (s.lastRefuser == b.ID || time.Since(s.lastRefusal) > s.timeout/3):
			session.gone = "its port refuses connections, so its process is gone"
			s.lastRefuser, s.lastRefusal = b.ID, time.Now()
		}
	})
}

// due returns the events that make the image agree with the sessions and with
// the store's own opinion, holds.
func (s *sessions) due(image *metadata.Image, holds func(*metadata.Broker) bool) (events []controller.Event) {
	s.Lock()
	defer s.Unlock()
	for b := range image.Brokers() {
		session := s.of(b)
		if session.gone == "" && !holds(b) {
			session.gone = "its session with the metadata store has ended"
		}
		switch {
		case !b.Fenced && session.gone != "":
			events = append(events, controller.Fence{Broker: b.ID, Epoch: b.Epoch, Reason: session.gone})
		case b.Fenced && session.wantsWork():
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
		if session.gone == "" && !session.stopping && session.applied.Compare(position) < 0 {
			return false
		}
	}
	return true
}
