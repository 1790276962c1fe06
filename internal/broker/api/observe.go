package api

import (
	"context"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/base/logging"
	"github.com/tidemark-log/tidemark/internal/broker/monitor"
	"github.com/tidemark-log/tidemark/internal/broker/telemetry"
	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
	"github.com/tidemark-log/tidemark/internal/security/audit"
	"github.com/tidemark-log/tidemark/internal/security/auth"
)

// Observers are what tells who uses a node. Every node has them.
type Observers struct {
	Log       *logging.Log
	Clients   monitor.Clients
	Errors    monitor.Errors
	Telemetry telemetry.Service
	// Diagnose answers an admin.
	Diagnose func(context.Context, *auth.Identity, status.DiagnoseRequest) (status.Diagnosis, error)
}

// noteRequest counts a request that has been admitted.
func (c *call) noteRequest(r *route) {
	s, conn := c.session, c.req.Conn
	if s.counted == nil {
		s.counted = c.Clients.Open(status.Connection{Node: c.config.ID, Listener: conn.Listener, Address: conn.RemoteAddr.String(), Opened: conn.Opened()})
		conn.OnClose(s.counted.Close)
	}
	s.counted.Request(status.Client{User: s.peer.User, ClientID: c.req.ClientID})
	if r.own != nil && r.own.Sender == apikey.Node {
		s.counted.SetFromNode()
	} else if c.Log.Debugs(logging.Requests) {
		c.Log.Debug(logging.Requests, "Request", "api", r.name, "version", c.req.Version, "bytes", c.req.Size(),
			"user", s.peer.User, "client", monitor.ShortName(c.req.ClientID), "peer", conn.RemoteAddr.String(), "listener", conn.Listener)
	}
}

func (c *call) actor() audit.Actor {
	return audit.Actor{User: c.session.peer.User, Host: c.session.peer.Host, ClientID: c.req.ClientID}
}

func (c *call) requestName() string { return c.routes[c.req.Key].name }

// refused records that the client lacks a right that its request takes.
func (c *call) refused(op kmsg.ACLOperation, r resource) {
	c.Guard.Audit.Refused(c.actor(), c.requestName(), op, r.kind, r.name)
}

func (c *call) allowed(op kmsg.ACLOperation, r resource) {
	if c.Log.Debugs(logging.Authorizer) {
		c.Log.Debug(logging.Authorizer, "Allowed", "user", c.session.peer.User, "host", c.session.peer.Host,
			"action", c.requestName(), "operation", op.String(), "resource", monitor.ShortName(audit.Resource(r.kind, r.name)))
	}
}

// auditForwarded records what the controller decided. The topics that a coordinator needs
// are not the client's doing.
func (c *call) auditForwarded(req kmsg.Request, resp kmsg.Response, err error) {
	if err != nil {
		resp = nil
	}
	if c.req.Key == req.Key() || c.req.Key == kmsg.Metadata.Int16() || c.req.Key == kmsg.StreamsGroupHeartbeat.Int16() {
		c.Guard.Audit.Request(c.actor(), c.image, req, resp)
	}
}

// auditReply records the changes that a broker makes without the controller, and those of
// tokens, which the controller is told in other words.
func (c *call) auditReply(resp kmsg.Response) {
	switch req := c.decoded.(type) {
	case *kmsg.DeleteRecordsRequest, *kmsg.AlterReplicaLogDirsRequest, *kmsg.DeleteGroupsRequest, *kmsg.OffsetDeleteRequest,
		*kmsg.AlterShareGroupOffsetsRequest, *kmsg.DeleteShareGroupOffsetsRequest:
		c.Guard.Audit.Request(c.actor(), c.image, req, resp)
	case *kmsg.OffsetCommitRequest:
		if req.Generation < 0 {
			c.Guard.Audit.Request(c.actor(), c.image, req, resp)
		}
	case *kmsg.WriteTxnMarkersRequest:
		if !c.fromCoordinator() {
			c.Guard.Audit.Request(c.actor(), c.image, req, resp)
		}
	case *kmsg.CreateDelegationTokenRequest:
		if made, ok := resp.(*kmsg.CreateDelegationTokenResponse); ok && made.ErrorCode == 0 {
			c.Guard.Audit.Changed(c.actor(), c.requestName(), "DelegationToken:"+made.TokenID, "for User:"+made.PrincipalName)
		}
	}
}

// auditToken records the renewal or expiry of a token.
func (c *call) auditToken(id []byte, code int16, expires int64) {
	if code == 0 {
		c.Guard.Audit.Changed(c.actor(), c.requestName(), "DelegationToken:"+string(id), "expires at "+strconv.FormatInt(expires, 10))
	}
}

// fromCoordinator tells a broker from an operator, whom a listener with no login also takes for a node.
func (c *call) fromCoordinator() bool {
	id, ours := strings.CutPrefix(c.req.ClientID, "tidemark-")
	return ours && id != "" && id[0] >= '0' && id[0] <= '9' && c.fromBroker()
}

// diagnoseRoute is served before the node has joined, which may be the fault to report.
func diagnoseRoute() route {
	return route{key: apikey.Diagnose, beforeJoin: true, serve: func(c *call) {
		wire.JSONRoute(apikey.Diagnose, "Diagnose", c.diagnose).Handler(c.req)
	}}
}

func (c *call) diagnose(ctx context.Context, _ *wire.Conn, req status.DiagnoseRequest) (status.Diagnosis, error) {
	if err := c.authorize(kmsg.ACLOperationAlter, clusterResource()); err != nil {
		return status.Diagnosis{}, err
	}
	return c.Diagnose(ctx, &c.session.peer.Identity, req)
}
