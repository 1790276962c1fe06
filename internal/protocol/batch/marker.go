package batch

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

const (
	markerAbort  = 0
	markerCommit = 1
)

// ErrNoMarker means that a batch does not end a transaction: it is data, a
// control batch of another kind, or one that compaction has emptied.
var ErrNoMarker = errcode.New(kerr.InvalidRecord, "The record batch holds no transaction marker.")

// Marker ends a transaction on one partition. It is the only record of a
// control batch:
//
//	key:   version int16 = 0 | type int16 (0 abort, 1 commit)
//	value: version int16 = 0 | coordinator epoch int32
type Marker struct {
	ProducerID       int64
	ProducerEpoch    int16
	CoordinatorEpoch int32
	Commit           bool
}

// Batch encodes the marker with a timestamp in milliseconds.
func (m Marker) Batch(timestamp int64) Batch {
	key := []byte{0, 0, 0, markerAbort}
	if m.Commit {
		key[3] = markerCommit
	}
	w := Builder{Producer: &Producer{ID: m.ProducerID, Epoch: m.ProducerEpoch, Sequence: -1, Transactional: true}}
	w.Add(Record{Timestamp: timestamp, Key: key, Value: be.AppendUint32([]byte{0, 0}, uint32(m.CoordinatorEpoch))})
	b := w.Build()
	b.setFlags(b.flags() | flagControl)
	return b.seal()
}

// Marker decodes a whole control batch. Later versions of the record may add
// fields, which are ignored.
func (b Batch) Marker() (Marker, error) {
	if !b.Control() {
		return Marker{}, ErrNoMarker
	}
	for r, err := range b.Records() {
		if err != nil {
			return Marker{}, err
		}
		if len(r.Key) >= 4 && be.Uint16(r.Key[2:]) <= markerCommit && len(r.Value) >= 6 {
			return Marker{
				ProducerID:       b.ProducerID(),
				ProducerEpoch:    b.ProducerEpoch(),
				CoordinatorEpoch: int32(be.Uint32(r.Value[2:])),
				Commit:           r.Key[3] == markerCommit,
			}, nil
		}
	}
	return Marker{}, ErrNoMarker
}
