package batch

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// CheckImported checks a whole batch from another cluster's log. Unlike a
// producer's, it may be a marker, and compaction may have taken any of its records.
func (b Batch) CheckImported() error {
	if err := b.CheckCRC(); err != nil {
		return err
	}
	if b.ProducerID() < 0 && b.Transactional() {
		return errcode.New(kerr.InvalidRecord, "The record batch at offset %d is transactional, but has no producer id.", b.BaseOffset())
	}
	next := b.BaseOffset()
	for r, err := range b.Records() {
		if err != nil {
			return err
		}
		if r.Offset < next || r.Offset > b.LastOffset() {
			return errcode.New(kerr.InvalidRecord, "The record batch at offset %d has a record with the offset %d out of place.", b.BaseOffset(), r.Offset)
		}
		next = r.Offset + 1
	}
	return nil
}

// SetProducerID changes a whole batch in place, and gives it a new checksum.
func (b Batch) SetProducerID(id int64) {
	b.setInt64(atProducerID, id)
	b.seal()
}
