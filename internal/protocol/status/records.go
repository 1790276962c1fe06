package status

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/protocol/batch"
)

// BatchesRequest asks a leader for batches from below the last stable offset.
type BatchesRequest struct {
	PartitionOffset
	// MaxBytes may be exceeded by the first batch.
	MaxBytes int `json:"maxBytes,omitempty"`
	// Time, if set, asks for no batches. Next is then the first offset whose timestamp is at least Time.
	Time *int64 `json:"time,omitempty"`
}

// Batches is a run of whole batches. It is sent as a line of JSON, and then Data as it is.
type Batches struct {
	Data []byte `json:"-"`
	// Next is the offset after them. Offsets that have been deleted are passed over.
	Next    int64        `json:"next"`
	Aborted []AbortedRun `json:"aborted,omitempty"`
}

// AbortedRun is the offsets of an aborted transaction, its marker included.
type AbortedRun struct {
	ProducerID int64 `json:"producerId"`
	First      int64 `json:"first"`
	Last       int64 `json:"last"`
}

// IsAborted reports whether one of the batches belongs to an aborted transaction.
func (bs Batches) IsAborted(b batch.Batch) bool {
	return b.Transactional() && slices.ContainsFunc(bs.Aborted, func(txn AbortedRun) bool {
		return txn.ProducerID == b.ProducerID() && txn.First <= b.BaseOffset() && b.BaseOffset() <= txn.Last
	})
}

// AppendHead appends what is sent before Data.
func (bs Batches) AppendHead(dst []byte) []byte {
	head, _ := json.Marshal(bs) // It is all numbers.
	return append(append(dst, head...), '\n')
}

// ErrOtherRelease is for a console and a leader of which only one reads records as batches.
var ErrOtherRelease = errors.New("it runs another release than this node; until the upgrade is over, open its own console")

// IsLoading reports whether a leader is still waiting for its bucket. The same request succeeds once that has answered.
func IsLoading(err error) bool { return errors.Is(err, kerr.RequestTimedOut) }

// ParseBatches returns batches whose Data is a part of reply.
func ParseBatches(reply []byte) (bs Batches, err error) {
	head, data, found := bytes.Cut(reply, []byte("\n"))
	if !found {
		return bs, ErrOtherRelease
	}
	bs.Data = data
	err = json.Unmarshal(head, &bs)
	return bs, err
}

// OpenTransaction is a transaction that has not ended in a partition.
type OpenTransaction struct {
	ProducerID int64 `json:"producerId"`
	// Start is its first offset, and Timestamp that record's, or -1.
	Start     int64 `json:"start"`
	Timestamp int64 `json:"timestamp"`
}
