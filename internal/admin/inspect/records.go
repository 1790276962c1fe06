package inspect

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/tidemark-log/tidemark/internal/broker/replica"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/storage"
)

// The bounds of a page of records.
const (
	PageRecords  = 20
	shownBytes   = 4 << 10 // of a key, a value or a header
	shownHeaders = 16
	readBytes    = 256 << 10
	maxReads     = 8
)

// Place is an offset in a partition.
type Place struct {
	metadata.PartitionID
	Offset int64 `json:"offset"`
}

// Page is a run of records from below the last stable offset.
type Page struct {
	Records []Record `json:"records"`
	// Start and End bound what can be read. The page covers From up to Next.
	Start int64 `json:"start"`
	End   int64 `json:"end"`
	From  int64 `json:"from"`
	Next  int64 `json:"next"`
}

// Record is one record, cut to a size that can be shown.
type Record struct {
	Offset    int64    `json:"offset"`
	Timestamp int64    `json:"timestamp"`
	Key       *Bytes   `json:"key"`
	Value     *Bytes   `json:"value"`
	Headers   []Header `json:"headers"`
	// Aborted is set if its transaction was.
	Aborted bool `json:"aborted,omitempty"`
}

// Header is one of a record's headers.
type Header struct {
	Key   *Bytes `json:"key"`
	Value *Bytes `json:"value"`
}

// Bytes is the start of a field. A nil *Bytes is a null field.
type Bytes struct {
	Start []byte `json:"start"`
	Size  int    `json:"size"`
}

func bytesOf(field []byte) *Bytes {
	if field == nil {
		return nil
	}
	return &Bytes{bytes.Clone(field[:min(len(field), shownBytes)]), len(field)}
}

// records reads a page at the leader. A negative offset asks for the last page.
func (n *Node) records(_ context.Context, from Place) (Page, error) {
	p, err := n.Replicas.Partition(from.TopicID, from.Index)
	if err != nil {
		return Page{}, err
	}
	state := p.Status()
	page := Page{Records: []Record{}, Start: state.Start, End: state.LastStable}
	if from.Offset < 0 {
		from.Offset = page.End - PageRecords
	}
	page.From = min(max(from.Offset, page.Start), page.End)
	page.Next = page.From
	for reads := 0; reads < maxReads && len(page.Records) < PageRecords && page.Next < page.End; reads++ {
		if err := page.fill(p); err != nil {
			return Page{}, fmt.Errorf("read %s at offset %d: %w", p, page.Next, err)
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

func (page *Page) fill(p *replica.Partition) error {
	fetched, err := read(p, page.Next, readBytes, true)
	if err != nil {
		return err
	}
	defer fetched.Span.Release()
	data, err := fetched.Span.AppendTo(nil)
	for err == nil && len(data) > 0 && len(page.Records) < PageRecords {
		var b batch.Batch
		if b, data, err = batch.Next(data); err == nil {
			err = page.add(b, fetched.Aborted)
		}
	}
	return err
}

func (page *Page) add(b batch.Batch, aborted []storage.Aborted) error {
	void := b.Transactional() && slices.ContainsFunc(aborted, func(txn storage.Aborted) bool {
		return txn.ProducerID == b.ProducerID() && txn.First <= b.BaseOffset() && b.BaseOffset() <= txn.Last
	})
	for r, err := range b.Records() {
		if err != nil || len(page.Records) == PageRecords {
			return err
		}
		if r.Offset < page.Next || b.Control() {
			continue
		}
		shown := Record{Offset: r.Offset, Timestamp: r.Timestamp, Key: bytesOf(r.Key), Value: bytesOf(r.Value), Aborted: void}
		for key, value := range r.Headers.All() {
			if len(shown.Headers) < shownHeaders {
				shown.Headers = append(shown.Headers, Header{bytesOf(key), bytesOf(value)})
			}
		}
		page.Records, page.Next = append(page.Records, shown), r.Offset+1
	}
	page.Next = b.NextOffset()
	return nil
}
