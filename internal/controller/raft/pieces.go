package raft

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// From cluster level 2, a large envelope, as one with a snapshot is, goes in pieces
// on one connection, so that no limit on requests is a limit on the metadata:
//
//	request: flagPiece:int8 total:int32 offset:int32 bytes...
//
// The reply to the last piece is the envelope's. The others get an empty one.
const maxPieceBytes = 4 << 20

// call sends an envelope's bytes, and returns the reply.
func (c *sender) call(ctx context.Context, body []byte) (reply []byte, err error) {
	size := max(min(maxPieceBytes, c.store.config.Network.MaxRequestBytes/2), 1)
	if len(body) <= size || c.store.Image().Level() < metadata.Level2 {
		return c.callOnce(ctx, body)
	}
	if len(body) > math.MaxInt32 {
		return nil, errors.New("a message between controllers cannot exceed 2 GiB")
	}
	for at := 0; at < len(body) && err == nil; at += size {
		head := kbin.AppendInt32(kbin.AppendInt32([]byte{flagPiece}, int32(len(body))), int32(at))
		reply, err = c.callOnce(ctx, append(head, body[at:at+min(size, len(body)-at)]...))
	}
	return reply, err
}

func (c *sender) callOnce(ctx context.Context, body []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, c.store.config.Quorum.RequestTimeout+time.Duration(len(body)/minBytesPerSecond)*time.Second)
	defer cancel()
	return c.link.Call(ctx, apikey.RaftMessages, 0, body)
}

// piecesSoFar is the key under which a connection keeps the start of an envelope.
type piecesSoFar struct{}

// assemble returns the envelope that a request is or completes, and reports whether there is one.
func assemble(r *wire.Request) (body []byte, whole bool, err error) {
	if len(r.Body) == 0 || r.Body[0] != flagPiece {
		return r.Body, true, nil
	}
	body, _ = r.Conn.Value(piecesSoFar{}).([]byte)
	if body, whole, err = addPiece(body, r.Body[1:]); whole {
		r.Conn.SetValue(piecesSoFar{}, []byte(nil))
	} else {
		r.Conn.SetValue(piecesSoFar{}, body)
	}
	return body, whole, err
}

func addPiece(start, piece []byte) (body []byte, whole bool, err error) {
	r := kbin.Reader{Src: piece}
	total, offset := int(r.Int32()), int(r.Int32())
	if offset == 0 {
		start = nil // The sender has given up on any earlier envelope.
	}
	if !r.Ok() || offset != len(start) || offset+len(r.Src) > total {
		return nil, false, errors.New("a piece of a Raft message does not follow the one before it")
	}
	return append(start, r.Src...), offset+len(r.Src) == total, nil
}
