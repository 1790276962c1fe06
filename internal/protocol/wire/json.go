package wire

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// Small control messages travel as JSON, at version 0. Unknown fields are
// ignored, so a release may add some.
//
//	request: JSON
//	reply:   error code(2) | JSON if the code is 0, otherwise the error's text

// Caller is a Client or a Peer.
type Caller interface {
	Stream(ctx context.Context, key, version int16, body []byte, read func(reply io.Reader, size int) error) error
}

// JSONRoute offers serve to CallJSON. It runs on the connection's goroutine,
// with the connection's context, and may block.
func JSONRoute[Req, Resp any](key int16, name string, serve func(context.Context, *Conn, Req) (Resp, error)) Route {
	return Route{Key: key, Name: name, Handler: func(r *Request) {
		var req Req
		if err := json.Unmarshal(r.Body, &req); err != nil {
			r.ReplyJSON(nil, errcode.New(kerr.InvalidRequest, "The %s request is malformed: %v.", name, err))
			return
		}
		r.ReplyJSON(serve(r.Conn.Context(), r.Conn, req))
	}}
}

// ReplyJSON answers a CallJSON with resp, or with err if that is not nil.
func (r *Request) ReplyJSON(resp any, err error) {
	var body []byte
	if err == nil {
		body, err = json.Marshal(resp)
	}
	if err != nil {
		body = []byte(*errcode.Message(err))
	}
	out := NewResponse()
	out.Buf = append(binary.BigEndian.AppendUint16(out.Buf, uint16(errcode.Of(err))), body...)
	r.Send(out)
}

// CallJSON sends req and decodes the reply into resp, unless that is nil. An
// error from the handler keeps its Kafka code and text, and leaves the
// connection open.
func CallJSON(ctx context.Context, to Caller, key int16, req, resp any) error {
	body, err := json.Marshal(req)
	if err != nil {
		return err
	}
	return CallForJSON(ctx, to, key, body, resp)
}

// CallForJSON is CallJSON for a request that is already encoded.
func CallForJSON(ctx context.Context, to Caller, key int16, body []byte, resp any) error {
	var reply []byte
	err := to.Stream(ctx, key, 0, body, func(r io.Reader, _ int) (err error) {
		reply, err = io.ReadAll(r)
		return err
	})
	if err != nil {
		return err
	}
	if len(reply) < 2 {
		return fmt.Errorf("the reply to request %d has no error code", key)
	}
	if code := int16(binary.BigEndian.Uint16(reply)); code != 0 {
		return errcode.FromReply(code, new(string(reply[2:])))
	}
	if resp == nil {
		return nil
	}
	return json.Unmarshal(reply[2:], resp)
}
