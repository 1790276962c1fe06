package monitor

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/broker/replica"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// maxReadBytes bounds the answer to a status.BatchesRequest, but for its first batch.
const maxReadBytes = 8 << 20

// How long a request waits for the bucket. It holds up the other searches, and the load goes on without it.
const (
	bucketReadTimeout = 250 * time.Millisecond
	bucketSeekTimeout = 2 * time.Second
)

var errLoading = errcode.New(kerr.RequestTimedOut, "the records are still on their way from the bucket")

// Batches implements status.Inspector.
func (n *Node) Batches(ctx context.Context, req status.BatchesRequest, buffer []byte) (status.Batches, error) {
	found, span, err := n.findBatches(ctx, req)
	if err != nil {
		return found, err
	}
	defer span.Release()
	found.Data, err = span.AppendTo(buffer[:0])
	return found, err
}

// serveBatches is Batches for another node. It sends them from the file, as a fetch does.
func (n *Node) serveBatches(r *wire.Request) {
	var req status.BatchesRequest
	if json.Unmarshal(r.Body, &req) != nil || req.MaxBytes <= 0 && req.Time == nil {
		r.ReplyJSON(nil, errcode.New(kerr.InvalidRequest, "%v", status.ErrOtherRelease))
		return
	}
	found, span, err := n.findBatches(r.Conn.Context(), req)
	if err != nil {
		r.ReplyJSON(nil, err)
		return
	}
	out := wire.NewResponse()
	out.Buf = found.AppendHead(binary.BigEndian.AppendUint16(out.Buf, 0))
	out.Span(span)
	r.Send(out)
}

func (n *Node) findBatches(ctx context.Context, req status.BatchesRequest) (status.Batches, vfs.Span, error) {
	p, err := n.Replicas.Partition(req.TopicID, req.Index)
	if err != nil {
		return status.Batches{}, vfs.Span{}, err
	}
	if req.Time == nil {
		return readOrLoad(ctx, p, replica.Read{Offset: req.Offset, MaxBytes: min(req.MaxBytes, maxReadBytes), Committed: true})
	}
	_, stable := p.Stable()
	found, err := p.ListOffsetWithin(max(*req.Time, 0), replica.AnyEpoch, true, time.Now(), bucketSeekTimeout)
	if found.Offset < 0 {
		found.Offset = stable
	}
	return status.Batches{Next: found.Offset}, vfs.Span{}, err
}

// readOrLoad is read, with a short wait for the bucket.
func readOrLoad(ctx context.Context, p *replica.Partition, r replica.Read) (status.Batches, vfs.Span, error) {
	watcher := replica.NewWatcher()
	defer watcher.Close()
	watcher.Add(p)
	for timeout := time.After(bucketReadTimeout); ; watcher.Drain() {
		found, span, err := read(ctx, p, r)
		if !errors.Is(err, errLoading) {
			return found, span, err
		}
		select {
		case <-watcher.Ready():
		case <-timeout:
			return found, span, err
		}
	}
}

// read returns at least one batch if there is any. It passes over offsets that have been deleted,
// and returns errLoading rather than wait for the bucket.
func read(ctx context.Context, p *replica.Partition, r replica.Read) (status.Batches, vfs.Span, error) {
	if err := ctx.Err(); err != nil {
		return status.Batches{}, vfs.Span{}, err
	}
	r.AtLeastOne, r.NoWait, r.CurrentLeaderEpoch, r.LastFetchedEpoch = true, true, replica.AnyEpoch, replica.AnyEpoch
	fetched, err := p.Read(r)
	if err == nil && fetched.Loading && fetched.Span.Length == 0 {
		return status.Batches{}, vfs.Span{}, errLoading
	}
	if errors.Is(err, kerr.OffsetOutOfRange) {
		return status.Batches{Next: max(r.Offset, fetched.LogStart)}, vfs.Span{}, nil
	}
	found := status.Batches{Next: fetched.Next}
	for _, txn := range fetched.Aborted {
		found.Aborted = append(found.Aborted, status.AbortedRun{ProducerID: txn.ProducerID, First: txn.First, Last: txn.Last})
	}
	return found, fetched.Span, err
}

const shownTransactions = 8

// openTransactions returns the oldest ones, if the replica leads.
func openTransactions(ctx context.Context, p *replica.Partition) (open []status.OpenTransaction) {
	producers, _ := p.Producers()
	for _, producer := range producers {
		if producer.TxnStart >= 0 {
			open = append(open, status.OpenTransaction{ProducerID: producer.ID, Start: producer.TxnStart})
		}
	}
	slices.SortFunc(open, func(a, b status.OpenTransaction) int { return cmp.Compare(a.Start, b.Start) })
	open = open[:min(len(open), shownTransactions)]
	for i, txn := range open {
		open[i].Timestamp, _ = nextTimestamp(ctx, p, txn.Start)
	}
	return open
}
