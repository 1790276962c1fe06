package inspect

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// readTimeout allows for a cold disk, and for some MiB on a slow link.
const readTimeout = 6 * time.Second

// ErrNoLeader is for a partition that has none.
var ErrNoLeader = errors.New("it has no leader")

// Reader reads a topic's batches from their leaders, for one request. It implements search.Source.
type Reader struct {
	client *Client
	topic  [16]byte
	buffer []byte
	silent map[int32]error // so that a frozen broker costs one timeout, not one for each partition
}

// Reader returns a reader that reads into buffer, or into a larger one.
func (c *Client) Reader(topic [16]byte, buffer []byte) *Reader {
	return &Reader{client: c, topic: topic, buffer: buffer, silent: map[int32]error{}}
}

// Buffer returns the reader's buffer, for the next reader to use.
func (r *Reader) Buffer() []byte { return r.buffer }

// Read implements search.Source.
func (r *Reader) Read(ctx context.Context, partition int32, offset int64, maxBytes int) (status.Batches, error) {
	return r.ask(ctx, partition, status.BatchesRequest{PartitionOffset: status.PartitionOffset{Offset: offset}, MaxBytes: maxBytes})
}

// OffsetAt implements search.Source.
func (r *Reader) OffsetAt(ctx context.Context, partition int32, millis int64) (int64, error) {
	found, err := r.ask(ctx, partition, status.BatchesRequest{Time: &millis})
	return found.Next, err
}

func (r *Reader) ask(ctx context.Context, partition int32, req status.BatchesRequest) (found status.Batches, err error) {
	c := r.client
	req.PartitionID = status.PartitionID{TopicID: r.topic, Index: partition}
	p := c.Image().Partition(metadata.PartitionID(req.PartitionID))
	if p == nil || p.Leader == metadata.NoBroker || !c.Current() {
		return found, ErrNoLeader
	}
	if err := r.silent[p.Leader]; err != nil {
		return found, err
	}
	// Cancelling a call would close the connection under the other searches.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), readTimeout)
	defer cancel()
	if self := c.Config(); p.Leader == self.ID && self.Broker {
		if found, err = c.Local.Batches(ctx, req, r.buffer); cap(found.Data) > cap(r.buffer) {
			r.buffer = found.Data
		}
	} else {
		found, err = r.call(ctx, p.Leader, req)
	}
	if ctx.Err() != nil && err != nil {
		r.silent[p.Leader] = fmt.Errorf("its leader, broker %d, does not answer", p.Leader)
		return found, r.silent[p.Leader]
	} else if err != nil {
		return found, fmt.Errorf("its leader, broker %d: %w", p.Leader, err)
	}
	return found, nil
}

func (r *Reader) call(ctx context.Context, leader int32, req status.BatchesRequest) (status.Batches, error) {
	body, _ := json.Marshal(req) // It is all numbers.
	peer := r.client.peer(link{node: leader, bulk: true}, r.client.brokers()[leader])
	err := peer.Stream(ctx, apikey.InspectRecords, 0, body, func(reply io.Reader, size int) error {
		r.buffer = slices.Grow(r.buffer[:0], size)[:size]
		_, err := io.ReadFull(reply, r.buffer)
		return err
	})
	if err != nil {
		return status.Batches{}, err
	}
	if len(r.buffer) < 2 {
		return status.Batches{}, io.ErrUnexpectedEOF
	}
	if code := int16(binary.BigEndian.Uint16(r.buffer)); code != 0 {
		return status.Batches{}, errcode.FromReply(code, new(string(r.buffer[2:])))
	}
	return status.ParseBatches(r.buffer[2:])
}
