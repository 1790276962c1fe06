package api

import (
	"bytes"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// route is one request type, with the versions that it is served in.
type route struct {
	key, min, max int16
	name          string
	serve         func(*call)

	pipelined    bool // see wire.Options.Pipelined
	onController bool // also served on controller listeners
	beforeJoin   bool // served before the node has joined its cluster

	own *apikey.Request // the row of one of Tidemark's own requests
}

// request is a pointer to one of kmsg's request structs.
type request[T any] interface {
	*T
	kmsg.Request
}

// serve makes a route of a handler that returns its reply, or nil if it has
// arranged to answer later. The handler may block, and may keep what it reads
// from the request.
func serve[T any, R request[T]](oldest, newest int16, handler func(*call, R) kmsg.Response) route {
	return serveInPlace(oldest, newest, func(c *call, req R) {
		c.decoded = req
		if resp := handler(c, req); resp != nil {
			c.reply(resp)
		}
	}, bytes.Clone)
}

// serveInPlace makes a route of a handler that answers by itself. The request's
// byte fields point into what own returns for the connection's buffer.
func serveInPlace[T any, R request[T]](oldest, newest int16, handler func(*call, R), own func([]byte) []byte) route {
	return serveEncoded(R(new(T)).Key(), oldest, newest, func(c *call) error {
		req := R(new(T))
		req.SetVersion(c.req.Version)
		if err := req.ReadFrom(own(c.req.Body)); err != nil {
			return err
		}
		handler(c, req)
		return nil
	})
}

// serveEncoded makes a route of a handler that also decodes by itself. It either
// answers, or returns why the request is malformed.
func serveEncoded(key, oldest, newest int16, handler func(*call) error) route {
	name, layouts := kmsg.NameForKey(key), layouts(key, newest)
	return route{key: key, min: oldest, max: newest, name: name, serve: func(c *call) {
		if err := c.reserveEntries(layouts[c.req.Version]); err != nil {
			c.req.Drop(fmt.Errorf("%s request: %w", name, err))
			return
		}
		defer c.releaseEntries()
		if err := handler(c); err != nil {
			c.req.Drop(fmt.Errorf("malformed %s request of version %d: %w", name, c.req.Version, err))
		}
	}}
}

// borrow leaves a request in the connection's buffer, which is reused once the
// handler returns.
func borrow(body []byte) []byte { return body }

func (r route) alsoOnController() route {
	r.onController = true
	return r
}

func (r route) alsoBeforeJoin() route {
	r.beforeJoin = true
	return r
}

// nodeRoute mounts a request by which nodes form their cluster.
func nodeRoute(r wire.Route) route {
	return route{
		key: r.Key, min: r.MinVersion, max: r.MaxVersion, pipelined: r.Pipelined, beforeJoin: true,
		serve: func(c *call) { r.Handler(c.req) },
	}
}

// listed gives one of Tidemark's own requests the name, listeners and sender that
// its row in package apikey states.
func (r route) listed() (route, error) {
	row, ok := apikey.Lookup(r.key)
	if !ok {
		return r, fmt.Errorf("request key %d has no row in package apikey", r.key)
	}
	r.name, r.own, r.onController = row.Name, &row, row.Listeners&apikey.Controller != 0
	return r, nil
}
