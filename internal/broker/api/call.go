package api

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// maxTimeout bounds every timeout that a client chooses.
const maxTimeout = 10 * time.Minute

// call is one request being served. That of a pipelined request is reused when
// its handler returns; to answer later, detach it.
type call struct {
	*Server
	req     *wire.Request
	session *session
	image   *metadata.Image // as it was when the request arrived
	config  *config.Node
	decoded kmsg.Request // for the audit log; nil where a handler decodes or replies by itself

	reserved int64 // of Server.entries
	metered  bool  // quotas apply
	throttle time.Duration
	stopped  atomic.Pointer[time.Time] // when the handler began to wait, or returned
}

// detach returns a copy that is good for replying, also after the handler.
func (c *call) detach() call {
	return call{Server: c.Server, req: c.req, session: c.session, image: c.image, config: c.config, decoded: c.decoded, throttle: c.throttle}
}

// context ends when the client goes away. A handler asks for it in order to
// wait, which quotas do not count as work.
func (c *call) context() context.Context {
	c.stopClock()
	return c.req.Conn.Context()
}

// reply answers the request. It may be called from any goroutine, once.
func (c *call) reply(resp kmsg.Response) {
	c.Errors.AddResponse(resp)
	c.auditReply(resp)
	c.send(resp)
}

// send is reply for a handler that has counted the errors itself.
func (c *call) send(resp kmsg.Response) {
	resp.SetVersion(c.req.Version)
	if c.throttle > 0 {
		if throttled, ok := resp.(kmsg.SetThrottleResponse); ok {
			throttled.SetThrottle(c.throttleMillis())
		}
	}
	c.req.Reply(resp)
}

// timeout turns a request's timeout field into a bounded wait. Several clients
// leave the field at zero and still expect the work to be awaited.
func (c *call) timeout(timeoutMillis int32) time.Duration {
	if timeoutMillis <= 0 {
		return c.config.Network.RequestTimeout
	}
	return min(time.Duration(timeoutMillis)*time.Millisecond, maxTimeout)
}
