package quorum

import (
	"context"
	"time"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/controller"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

const (
	// locateWait is how long a standby holds a locate request, in the hope of
	// becoming the active controller.
	locateWait = time.Second
	// followWait is how long a follow request waits for a change.
	followWait = 2 * time.Second
)

// serveFunc is a Server's side of a request. The connection is nil for a
// request from the same process.
type serveFunc[Req, Resp any] func(*Server, context.Context, *wire.Conn, Req) (Resp, error)

// link leads to one Server: in this process, or else over one connection.
type link struct {
	local *Server
	peer  *wire.Peer
}

func call[Req, Resp any](ctx context.Context, l link, key int16, serve serveFunc[Req, Resp], request Req) (reply Resp, err error) {
	if l.local != nil {
		return serve(l.local, ctx, nil, request)
	}
	err = wire.CallJSON(ctx, l.peer, key, request, &reply)
	return reply, err
}

func (l link) close() {
	if l.peer != nil {
		l.peer.Close()
	}
}

func route[Req, Resp any](s *Server, key int16, name string, serve serveFunc[Req, Resp]) wire.Route {
	return wire.JSONRoute(key, name, func(ctx context.Context, conn *wire.Conn, request Req) (Resp, error) {
		return serve(s, ctx, conn, request)
	})
}

// locateRequest asks a controller whether it is the active one.
type locateRequest struct {
	ClusterID string `json:"clusterId,omitempty"`
	// HasData says that the broker's directories, and not just its settings, name that cluster.
	HasData bool `json:"hasData,omitempty"`
	// Seen exposes a controller that has been deposed and does not know it, or
	// whose metadata was restored from a backup.
	Seen metadata.Version `json:"seen"`
}

type locateReply struct {
	Node           int32          `json:"node"`
	Active         bool           `json:"active"`
	Epoch          int64          `json:"epoch,omitempty"` // The controller epoch, if it is active.
	SessionTimeout time.Duration  `json:"sessionTimeout"`
	Controllers    []config.Voter `json:"controllers,omitempty"`
	// Stale is the position of a controller that is at work, but lacks what was seen.
	Stale *metadata.Position `json:"stale,omitempty"`
}

// brokerRef names one registration of a broker.
type brokerRef struct {
	Broker int32 `json:"broker"`
	Epoch  int64 `json:"epoch"`
}

type heartbeatRequest struct {
	brokerRef
	// Ready says that the broker has applied its registration and wants work.
	Ready bool `json:"ready,omitempty"`
	// ShortLease says that its lease is at most fastLease. It needs level 2.
	ShortLease bool `json:"shortLease,omitempty"`
}

// followRequest asks for what comes after the position that a broker has applied.
type followRequest struct {
	Broker  int32             `json:"broker"`
	Applied metadata.Position `json:"applied"`
	// Seen is as in locateRequest. Another process may have taken the address since.
	Seen metadata.Version `json:"seen"`
}

// followReply leads to Position: from the request's position or, for a
// snapshot, from the empty image.
type followReply struct {
	Snapshot    bool              `json:"snapshot,omitempty"`
	Records     []byte            `json:"records,omitempty"`
	Position    metadata.Position `json:"position"`
	Controller  int32             `json:"controller"`
	Controllers []config.Voter    `json:"controllers,omitempty"`
}

// forwardRequest wraps a request of Kafka's protocol.
type forwardRequest struct {
	Key     int16  `json:"key"`
	Version int16  `json:"version"`
	Body    []byte `json:"body"`
	// RequestID, Resent and Topics are those of controller.Admin.
	RequestID uint64              `json:"mark,omitempty"`
	Resent    bool                `json:"resent,omitempty"`
	Topics    controller.TopicIDs `json:"topics,omitempty"`
}

// reportRequest carries exactly one event.
type reportRequest struct {
	Logs        *controller.LogReports         `json:"logs,omitempty"`
	Trouble     *controller.ReplicaTrouble     `json:"trouble,omitempty"`
	ProducerIDs *controller.ReserveProducerIDs `json:"producerIds,omitempty"`
	TakeBack    *controller.TakeBack           `json:"takeBack,omitempty"`
}

// decisionReply answers a request that the controller has decided on.
type decisionReply struct {
	Body []byte `json:"body,omitempty"`
	// Position is where the metadata shows the outcome.
	Position metadata.Position `json:"position"`
}

type probeReply struct {
	Incarnation [16]byte `json:"incarnation"`
}

type heartbeatReply struct {
	// Position is how far the controller's metadata had come.
	Position metadata.Position `json:"position"`
	// Unconfirmed is taken off the lease. It is MajorityTerm's for the broker on the controller's
	// own node, and a whole session for one whose fencing is being committed. It needs level 2.
	Unconfirmed time.Duration `json:"unconfirmed,omitempty"`
}
