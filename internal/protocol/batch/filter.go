package batch

import "slices"

// FilterOptions says what compaction keeps of a batch.
type FilterOptions struct {
	// Keep is asked once about each record, in order.
	Keep func(Record) bool
	// KeepEmpty keeps the header of a batch that loses every record, for the
	// sake of its offsets and its producer's sequence.
	KeepEmpty bool
	// DeleteHorizon, if not 0, is stamped on a batch that has none yet and that
	// keeps a tombstone or a marker.
	DeleteHorizon int64
}

// Filter returns what remains of a whole batch: b itself if nothing changes,
// nil if nothing is left, or else a new batch with the same offset range, epoch,
// producer and codec. The caller must have checked b's checksum, since a new
// batch gets a valid one.
func Filter(b Batch, opts FilterOptions) (Batch, error) {
	s := getScratch()
	defer s.release()
	records, err := s.decompress(b.Codec(), b[HeaderSize:], maxStored)
	if err != nil {
		return nil, err
	}
	kept := make([]bool, 0, 256)
	count, expires := int32(0), false
	var r Record
	rd := b.reader(records)
	for rd.next(&r) {
		keep := opts.Keep(r)
		if kept = append(kept, keep); keep {
			count++
			expires = expires || r.Value == nil || b.Control()
		}
	}
	horizon, hasHorizon := b.DeleteHorizon()
	switch {
	case rd.err != nil:
		return nil, rd.err
	case count == 0 && opts.KeepEmpty:
		return b.Emptied(), nil
	case count == 0:
		return nil, nil
	case expires && !hasHorizon && opts.DeleteHorizon != 0:
		horizon, hasHorizon = opts.DeleteHorizon, true
	case count == b.Count():
		return b, nil
	}
	out := slices.Clone(b[:HeaderSize])
	out.setInt32(atCount, count)
	if hasHorizon {
		out.setFlags(out.flags() | flagDeleteHorizon)
		out.setInt64(atBaseTimestamp, horizon)
	}
	records = out.encodeKept(b.reader(records), kept)
	return Batch(s.compress(b.Codec(), out, records)).seal(), nil
}

// encodeKept encodes the kept records for the header b, and sets its timestamps.
func (b Batch) encodeKept(rd reader, kept []bool) []byte {
	out := make([]byte, 0, len(rd.rest.data))
	_, hasHorizon := b.DeleteHorizon()
	maxTimestamp := int64(NoTimestamp)
	var r Record
	for i := 0; rd.next(&r); i++ {
		if !kept[i] {
			continue
		}
		if len(out) == 0 && !hasHorizon {
			b.setInt64(atBaseTimestamp, r.Timestamp)
		}
		maxTimestamp = max(maxTimestamp, r.Timestamp)
		out = appendRecord(out, &r, b.BaseOffset(), b.BaseTimestamp())
	}
	b.setInt64(atMaxTimestamp, maxTimestamp)
	return out
}

// Emptied returns a new batch with b's offset range, epoch and producer, and no
// records. It needs only b's header.
func (b Batch) Emptied() Batch {
	out := slices.Clone(b[:HeaderSize])
	out.setFlags(b.flags() &^ (codecMask | flagDeleteHorizon))
	out.setInt64(atBaseTimestamp, NoTimestamp)
	out.setInt32(atCount, 0)
	return out.seal()
}

// ClearProducer makes a data batch that of no producer and no transaction, in place.
func (b Batch) ClearProducer() {
	b.setFlags(b.flags() &^ flagTransactional)
	b.setInt64(atProducerID, -1)
	be.PutUint16(b[atProducerEpoch:], 0xffff)
	b.setInt32(atBaseSequence, -1)
	b.seal()
}

// Placeholder returns a batch with no records that takes up one offset.
func Placeholder(offset int64, epoch int32, timestamp int64) Batch {
	var w Builder
	w.Add(Record{Timestamp: timestamp})
	b := w.Build().Emptied()
	b.SetBaseOffset(offset)
	b.SetLeaderEpoch(epoch)
	return b
}
