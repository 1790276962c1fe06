package api

import (
	"slices"
	"time"

	"github.com/tidemark-log/tidemark/internal/broker/monitor"
	"github.com/tidemark-log/tidemark/internal/broker/replica"
	"github.com/tidemark-log/tidemark/internal/broker/share"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
	"github.com/tidemark-log/tidemark/internal/security/auth"
)

// session is what the handlers remember about one connection.
type session struct {
	peer            *auth.Session
	beforeReady     bool          // its SASL exchange began before the node had the metadata
	lastRequestTime time.Duration // the work of its last request, for the request quota
	notKafkajs      bool          // its ApiVersions showed another client

	listener     apikey.Listeners // the roles of the connection's listener
	toController bool             // it is only a controller listener
	call         call             // of the pipelined request whose handler is running
	fetch        *fetchSession
	shares       *share.Connection
	rejections   rejections
	batcher      replica.AppendBatcher
	deliver      func() // batcher.Dispatch, bound once
	notedWriters notedWriters
	counted      *monitor.Connection
}

func listenerRoles(cfg *config.Node, listener string) apikey.Listeners {
	switch {
	case !cfg.Broker || slices.Contains(cfg.ControllerListeners, listener):
		return apikey.Controller
	case listener != cfg.InterBrokerListener:
		return apikey.Broker
	case len(cfg.ZooKeeper.Servers) > 0:
		return apikey.Broker | apikey.InterBroker | apikey.Controller
	default:
		return apikey.Broker | apikey.InterBroker
	}
}

type sessionKey struct{}

func (s *Server) sessionOf(conn *wire.Conn) *session {
	if known, ok := conn.Value(sessionKey{}).(*session); ok {
		return known
	}
	fresh := &session{listener: listenerRoles(s.Config(), conn.Listener)}
	fresh.toController = fresh.listener == apikey.Controller
	fresh.deliver = fresh.batcher.Dispatch
	conn.SetValue(sessionKey{}, fresh)
	conn.OnClose(func() { s.endFetchSession(fresh) })
	return fresh
}
