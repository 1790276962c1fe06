package batch

import "slices"

// Producer identifies the writer of an idempotent or transactional batch.
type Producer struct {
	ID    int64
	Epoch int16
	// Sequence is the first record's sequence number.
	Sequence      int32
	Transactional bool
}

// Builder encodes a batch. Its zero value builds an uncompressed one with no
// producer.
type Builder struct {
	Codec    Codec
	Producer *Producer

	records       []byte
	count         int32
	baseTimestamp int64
	maxTimestamp  int64
}

// Add copies a record into the batch. Its offset is ignored: records are
// numbered from 0.
func (w *Builder) Add(r Record) {
	if w.count == 0 {
		w.baseTimestamp, w.maxTimestamp = r.Timestamp, NoTimestamp
	}
	r.Offset = int64(w.count)
	w.records = appendRecord(w.records, &r, 0, w.baseTimestamp)
	w.maxTimestamp = max(w.maxTimestamp, r.Timestamp)
	w.count++
}

// Size returns the batch's size so far, before compression.
func (w *Builder) Size() int { return HeaderSize + len(w.records) }

// Build returns the batch, in memory of its own, and empties the builder for
// the next. With no records it returns nil.
func (w *Builder) Build() Batch {
	if w.count == 0 {
		return nil
	}
	producer, flags := Producer{ID: -1, Epoch: -1, Sequence: -1}, byte(w.Codec)
	if w.Producer != nil {
		producer = *w.Producer
	}
	if producer.Transactional {
		flags |= flagTransactional
	}
	b := make(Batch, HeaderSize, w.Size())
	b.SetLeaderEpoch(-1)
	b[atMagic] = magic
	b.setFlags(flags)
	b.setInt32(atLastDelta, w.count-1)
	b.setInt64(atBaseTimestamp, w.baseTimestamp)
	b.setInt64(atMaxTimestamp, w.maxTimestamp)
	b.setInt64(atProducerID, producer.ID)
	be.PutUint16(b[atProducerEpoch:], uint16(producer.Epoch))
	b.setInt32(atBaseSequence, producer.Sequence)
	b.setInt32(atCount, w.count)

	s := getScratch()
	defer s.release()
	b = s.compress(w.Codec, b, w.records)
	w.records, w.count = w.records[:0], 0
	return slices.Clip(b).seal()
}
