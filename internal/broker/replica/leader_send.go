package replica

import (
	"slices"
	"time"

	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// This file decides when a fetch session responds, and with which partitions.

// respondInline responds on the caller's goroutine, unless that might wait for the disk.
func (s *fetchSession) respondInline() { s.respond(false) }

// respond sends one response, if there is a reason to and the follower can take it.
func (s *fetchSession) respond(mayBlock bool) {
	b := s.beginResponse(mayBlock)
	if b == nil {
		return
	}
	response, served := b.response, 0
	for ; served < len(s.turn) && response.Len() < int64(b.maxBytes); served++ {
		s.turn[served].addToResponse(b)
	}
	parked, send := s.endTurn(served)

	var unsent *wire.Response
	switch {
	case !send:
		response.Release()
		if parked != nil {
			parked.NoReply()
		}
	case parked != nil:
		parked.Send(response)
	case !s.stream.TrySend(response):
		unsent = response
	}
	s.endResponse(unsent)
}

func (s *fetchSession) due() bool {
	_, due := s.nextLane()
	return due
}

// nextLane returns the lane of the response that is due, if one is. The lanes take turns.
func (s *fetchSession) nextLane() (_ lane, due bool) {
	if !s.asked && !s.window.distant() {
		return 0, false
	}
	for i := range lanes {
		if l := (s.lane + 1 + i) % lanes; len(s.urgent[l]) > 0 && s.window.hasRoom(l) {
			return l, true
		}
	}
	return liveLane, s.heartbeatDue && s.asked
}

// beginResponse takes a lane's partitions for a turn, or returns nil.
func (s *fetchSession) beginResponse(mayBlock bool) *responseBuilder {
	s.mu.Lock()
	defer s.mu.Unlock()
	l, due := s.nextLane()
	if !due || s.responding {
		return nil
	}
	cold := s.cold || l == backlogLane
	if cold && !mayBlock {
		s.wake.raise()
		return nil
	}
	b := &s.builder
	*b = responseBuilder{
		session: s, header: s.header, throttleUntil: s.throttleUntil, parked: s.parked, asked: s.asked,
		maxBytes: s.header.maxBytes, ahead: s.window.distant(), cold: cold, response: wire.NewResponse(),
	}
	if b.ahead {
		b.maxBytes = min(b.maxBytes, s.window.responseBytes())
	}
	b.response.Cached = !cold
	s.lane, s.cold, s.responding, s.asked, s.parked = l, s.cold && l != liveLane, true, false, nil
	s.turn, s.urgent[l] = s.urgent[l], s.turn[:0]
	return b
}

// endTurn queues the partitions that have more to send; those that did not fit keep their
// place. It returns any parked request that is to end, and whether the response is worth sending.
func (s *fetchSession) endTurn(served int) (parked *wire.Request, send bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	b := &s.builder
	s.cold = s.cold || served < len(s.turn) && s.lane == liveLane && (b.cold || !b.ahead)
	s.urgent[s.lane] = slices.Insert(s.urgent[s.lane], 0, s.turn[served:]...)
	s.urgent[backlogLane], s.throttled = append(s.urgent[backlogLane], b.unfinished...), append(s.throttled, b.throttled...)
	if b.throttleFor > 0 {
		s.throttleTimer.Reset(b.throttleFor)
	}
	clear(s.turn)

	switch send = s.heartbeatDue || b.response.Len() > 0; {
	case send:
		s.heartbeatDue, s.silent = false, false
		if s.stream != nil {
			s.window.sent(s.lane, int(b.response.Len()), time.Now())
		}
	case !s.asked:
		s.asked, s.parked = b.asked, b.parked
		return nil, false
	}
	return b.parked, send
}

// endResponse allows the next response, or hands the rest of this one to the session's goroutine.
func (s *fetchSession) endResponse(unsent *wire.Response) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if unsent != nil && s.ended {
		unsent.Release()
		return
	}
	if s.unsent, s.responding = unsent, unsent != nil; s.responding || s.due() {
		s.wake.raise()
	}
}

// finishWriting waits until the socket has taken all of the last response. The next is
// built only then, so that it can still make room for a commit that comes up meanwhile.
func (s *fetchSession) finishWriting() {
	s.mu.Lock()
	unsent := s.unsent
	s.mu.Unlock()
	if unsent != nil {
		s.stream.Finish(unsent)
		s.endResponse(nil)
	}
}
