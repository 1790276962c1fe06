package monitor

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/tidemark-log/tidemark/internal/broker/replica"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
	"github.com/tidemark-log/tidemark/internal/storage"
)

// The bounds of a page of records.
const (
	shownBytes   = 4 << 10 // of a key, a value or a header
	shownHeaders = 16
	readBytes    = 256 << 10
	maxReads     = 8
)

func bytesOf(field []byte) *status.Bytes {
	if field == nil {
		return nil
	}
	return &status.Bytes{Start: bytes.Clone(field[:min(len(field), shownBytes)]), Size: len(field)}
}

// Records implements status.Inspector.
func (n *Node) Records(_ context.Context, from status.PartitionOffset) (status.Page, error) {
	p, err := n.Replicas.Partition(from.TopicID, from.Index)
	if err != nil {
		return status.Page{}, err
	}
	state := p.Status()
	page := status.Page{Records: []status.Record{}, Start: state.Start, End: state.LastStable}
	if from.Offset < 0 {
		from.Offset = page.End - status.PageRecords
	}
	page.From = min(max(from.Offset, page.Start), page.End)
	page.Next = page.From
	for reads := 0; reads < maxReads && len(page.Records) < status.PageRecords && page.Next < page.End; reads++ {
		if err := fillPage(&page, p); err != nil {
			return status.Page{}, fmt.Errorf("read %s at offset %d: %w", p, page.Next, err)
		}
	}
	return page, nil
}

func read(p *replica.Partition, offset int64, maxBytes int, committed bool) (replica.Fetched, error) {
	return p.Read(replica.Read{
		Offset: offset, MaxBytes: maxBytes, AtLeastOne: true, Committed: committed,
		CurrentLeaderEpoch: replica.AnyEpoch, LastFetchedEpoch: replica.AnyEpoch,
	})
}

func fillPage(page *status.Page, p *replica.Partition) error {
	fetched, err := read(p, page.Next, readBytes, true)
	if err != nil {
		return err
	}
	defer fetched.Span.Release()
	data, err := fetched.Span.AppendTo(nil)
	for err == nil && len(data) > 0 && len(page.Records) < status.PageRecords {
		var b batch.Batch
		if b, data, err = batch.Next(data); err == nil {
			err = addBatch(page, b, fetched.Aborted)
		}
	}
	return err
}

func addBatch(page *status.Page, b batch.Batch, aborted []storage.Aborted) error {
	isAborted := b.Transactional() && slices.ContainsFunc(aborted, func(txn storage.Aborted) bool {
		return txn.ProducerID == b.ProducerID() && txn.First <= b.BaseOffset() && b.BaseOffset() <= txn.Last
	})
	for r, err := range b.Records() {
		if err != nil || len(page.Records) == status.PageRecords {
			return err
		}
		if r.Offset < page.Next || b.Control() {
			continue
		}
		shown := status.Record{Offset: r.Offset, Timestamp: r.Timestamp, Key: bytesOf(r.Key), Value: bytesOf(r.Value), Aborted: isAborted}
		for key, value := range r.Headers.All() {
			if len(shown.Headers) < shownHeaders {
				shown.Headers = append(shown.Headers, status.Header{Key: bytesOf(key), Value: bytesOf(value)})
			}
		}
		page.Records, page.Next = append(page.Records, shown), r.Offset+1
	}
	page.Next = b.NextOffset()
	return nil
}
