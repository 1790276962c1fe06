package api

import (
	"slices"
	"time"

	"github.com/tidemark-log/tidemark/internal/broker/replica"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
	"github.com/tidemark-log/tidemark/internal/security/auth"
)

// session is what the handlers remember about one connection.
type session struct {
	peer        *auth.Session
	beforeReady bool          // its SASL exchange began before the node had the metadata
	unpaid      time.Duration // the work of its last request, for the request quota

	toController bool // the connection came in on a controller listener
	call         call // of the pipelined request whose handler is running
	fetch        *fetchSession
	refusals     refusals
	courier      replica.Courier
	deliver      func() // courier.Deliver, bound once
	weakNotes    weakNotes
}

type sessionKey struct{}

func (s *Server) sessionOf(conn *wire.Conn) *session {
	if known, ok := conn.Value(sessionKey{}).(*session); ok {
		return known
	}
	fresh := &session{toController: s.Replicas == nil || slices.Contains(s.Config().ControllerListeners, conn.Listener)}
	fresh.deliver = fresh.courier.Deliver
	conn.SetValue(sessionKey{}, fresh)
	conn.OnClose(func() { s.endFetchSession(fresh) })
	return fresh
}
