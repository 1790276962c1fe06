package search

import (
	"bytes"
	"context"
	"encoding/json"
	"unicode/utf8"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
)

// Record is a whole record.
type Record struct {
	cluster.PartitionID
	Offset, Timestamp int64
	Key, Value        Field
	Headers           []Header
	// Aborted is set if its transaction was.
	Aborted bool
	// DeliveryCount is set only in a share group.
	DeliveryCount int32
}

// Header is one of a record's headers. Value is nil for null.
type Header struct {
	Key   string
	Value []byte
}

// AllHeaders yields each header's key and value, for Filter.Match.
func (r *Record) AllHeaders(yield func(key, value []byte) bool) {
	for _, h := range r.Headers {
		if !yield([]byte(h.Key), h.Value) {
			return
		}
	}
}

// Get returns the record at an offset, or nil if there is none.
func (s *Scan) Get(ctx context.Context, id cluster.PartitionID, offset int64) (*Record, error) {
	read, err := s.Source.Read(ctx, id.Partition, offset, 1)
	if err != nil || len(read.Data) == 0 {
		return nil, err
	}
	b, _, err := batch.Next(read.Data)
	if err != nil || b.Control() {
		return nil, err
	}
	for r, err := range b.Records() {
		if err != nil {
			return nil, err
		}
		if r.Offset != offset {
			continue
		}
		r.Key, r.Value = bytes.Clone(r.Key), bytes.Clone(r.Value)
		whole := &Record{PartitionID: id, Offset: offset, Timestamp: r.Timestamp, Aborted: read.IsAborted(b)}
		whole.Key, whole.Value = s.Decode(r)
		for key, value := range r.Headers.All() {
			whole.Headers = append(whole.Headers, Header{string(key), bytes.Clone(value)})
		}
		return whole, nil
	}
	return nil, nil
}

type jsonPair struct {
	Key   any `json:"key"`
	Value any `json:"value"`
}

// Export returns the value to encode as JSON, for `tidemark consume --json` and the console's downloads.
func (r *Record) Export() any {
	headers := make([]jsonPair, len(r.Headers))
	for i, h := range r.Headers {
		headers[i] = jsonPair{h.Key, Field{Data: h.Value}.export()}
	}
	return struct {
		cluster.PartitionID
		Offset    int64 `json:"offset"`
		Timestamp int64 `json:"timestamp"`
		Delivery  int32 `json:"deliveryCount,omitempty"`
		jsonPair
		Headers []jsonPair `json:"headers"`
	}{r.PartitionID, r.Offset, r.Timestamp, r.DeliveryCount, jsonPair{r.Key.export(), r.Value.export()}, headers}
}

// export returns null, a string, {"json": ...} for what was decoded, or {"base64": ...} for what is not UTF-8.
func (f Field) export() any {
	switch {
	case f.JSON != nil:
		return map[string]json.RawMessage{"json": f.JSON}
	case f.Data == nil:
		return nil
	case utf8.Valid(f.Data):
		return string(f.Data)
	}
	return map[string][]byte{"base64": f.Data}
}
