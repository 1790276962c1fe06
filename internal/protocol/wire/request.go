package wire

import (
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// FirstPrivateKey is the lowest key of Tidemark's own requests.
const FirstPrivateKey = 10000

// TokenKey is the Key of a frame that has no header. See Conn.ExpectToken.
const TokenKey = -1

// Handler serves a request. It runs on the connection's goroutine, in request
// order, and may block. A panic in it closes only that connection.
type Handler func(*Request)

// Route offers one kind of request.
type Route struct {
	Key, MinVersion, MaxVersion int16
	Name                        string
	Handler                     Handler
	// Pipelined is what Options.Pipelined should say of Key.
	Pipelined bool
}

// Dispatch returns a handler that serves routes, and closes the connection of
// any other request.
func Dispatch(routes ...Route) Handler {
	return func(r *Request) {
		for _, route := range routes {
			if route.Key == r.Key && route.MinVersion <= r.Version && r.Version <= route.MaxVersion {
				route.Handler(r)
				return
			}
		}
		r.Drop(fmt.Errorf("request key %d version %d is not served here", r.Key, r.Version))
	}
}

// Request is one request on a connection.
//
// It must be answered once, by Reply, ReplyBytes, Send, NoReply or Drop. These
// may be called from any goroutine, during the handler or later, even after the
// connection has closed, and they never block. An answer given while the
// handler runs leaves when the handler returns.
//
// A pipelined request is reused once it is answered and its handler has returned,
// so nothing may refer to it after that.
type Request struct {
	Key, Version int16
	ClientID     string
	// Body is pooled: it may be changed in place, but is valid only until the
	// handler returns.
	Body []byte
	Conn *Conn

	correlation int32
	taggedReply bool
	pipelined   bool
	size        int
	arrived     time.Duration // after the connection opened; only for Options.Answered

	// Guarded by Conn.mu.
	next     *Request
	answered bool
	response *Response
}

var requests = sync.Pool{New: func() any { return new(Request) }}

// recycle ends a request whose answer has left the queue.
func (r *Request) recycle() {
	r.next, r.response = nil, nil
	if r.pipelined {
		*r = Request{}
		requests.Put(r)
	}
}

// Size returns the length of the request's frame.
func (r *Request) Size() int { return r.size }

// Reply answers with resp, encoded at resp's own version.
func (r *Request) Reply(resp kmsg.Response) {
	out := NewResponse()
	encoded := resp.AppendTo(out.Buf)
	if encoded == nil {
		out.Release()
		r.Drop(fmt.Errorf("a field of the %s reply is too long to encode", kmsg.NameForKey(r.Key)))
		return
	}
	out.Buf = encoded
	r.Send(out)
}

// ReplyBytes answers with a copy of body.
func (r *Request) ReplyBytes(body []byte) {
	out := NewResponse()
	out.Buf = append(out.Buf, body...)
	r.Send(out)
}

// Send answers with resp, and takes it over.
func (r *Request) Send(resp *Response) {
	if err := resp.frame(r); err != nil {
		resp.Release()
		r.Drop(err)
		return
	}
	r.Conn.answer(r, resp)
}

// NoReply ends a request whose sender expects no answer.
func (r *Request) NoReply() { r.Conn.answer(r, nil) }

// Drop closes the connection, and logs err as the reason. No later request on
// it is served.
func (r *Request) Drop(err error) { r.Conn.Close(err) }
