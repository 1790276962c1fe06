package batch

import (
	"cmp"
	"errors"
	"runtime"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// DefaultMaxDecompressed is the limit when Rules sets none.
const DefaultMaxDecompressed = 64 << 20

// Rules is what a topic asks of a producer's batch.
type Rules struct {
	// MaxBytes bounds the batch as sent and as stored.
	MaxBytes int
	// MaxDecompressed bounds a compressed batch's records. Zero means
	// DefaultMaxDecompressed, or MaxBytes if that is more.
	MaxDecompressed int
	// Compacted demands a key on every record.
	Compacted bool
	// Compression is the codec to store, by name. Any other value, such as
	// "producer", keeps the producer's.
	Compression string
	// LogAppendTime replaces the producer's timestamps with Now.
	LogAppendTime bool
	// Now is the broker's time; Earliest and Latest bound the producer's
	// timestamps. All are in milliseconds.
	Now, Earliest, Latest int64
}

// A few bytes can decompress to many, so each batch takes a slot, or many small
// requests could claim all memory. A slot is held only while computing.
var (
	ordinarySlots  = make(chan struct{}, 2*runtime.GOMAXPROCS(0))
	oversizedSlots = make(chan struct{}, 1) // beyond maxPooled
)

// Validate checks one partition's records from a Produce request, and returns
// the batch to store, or an error with Kafka's code. The batch is data itself,
// with its header corrected in place, unless its records had to be re-encoded.
func Validate(data []byte, rules Rules) (Batch, error) {
	b, err := single(data)
	if err != nil {
		return nil, err
	}
	if err := checkHeader(b, rules.MaxBytes); err != nil {
		return nil, err
	}
	limit := min(cmp.Or(rules.MaxDecompressed, max(DefaultMaxDecompressed, rules.MaxBytes)), maxStored)
	stored, err := validateRecords(b, &rules, min(limit, maxPooled), ordinarySlots)
	if errors.Is(err, errTooLarge) && limit > maxPooled {
		return validateRecords(b, &rules, limit, oversizedSlots)
	}
	return stored, err
}

func validateRecords(b Batch, rules *Rules, limit int, slots chan struct{}) (Batch, error) {
	if b.Codec() != Uncompressed {
		slots <- struct{}{}
		defer func() { <-slots }()
	}
	s := getScratch()
	defer s.release()
	records, err := s.decompress(b.Codec(), b[HeaderSize:], limit)
	if err != nil {
		return nil, err
	}
	found, err := checkRecords(b, records, rules)
	if err != nil {
		return nil, err
	}
	return s.normalize(b, records, found, rules)
}

// single returns the only batch in data. Like Kafka, it ignores a partial batch
// after it.
func single(data []byte) (Batch, error) {
	size, err := frame(data)
	switch {
	case err != nil:
		return nil, err
	case size == 0:
		return nil, errcode.New(kerr.InvalidRecord, "A Produce request must have one whole record batch for each partition.")
	case data[atMagic] != magic:
		return nil, errcode.New(kerr.InvalidRecord, "Only record batches with magic 2 are accepted; upgrade the client.")
	}
	switch second, err := frame(data[size:]); {
	case err != nil:
		return nil, err
	case second > 0:
		return nil, errcode.New(kerr.InvalidRecord, "A Produce request may have only one record batch for each partition.")
	case size < HeaderSize:
		return nil, ErrHeader
	}
	return data[:size:size], nil
}

// frame returns the size of the batch, of any magic, that starts data, or 0 if
// it is not all there.
func frame(data []byte) (int, error) {
	const smallestOldMessage = 14
	if len(data) < atLeaderEpoch {
		return 0, nil
	}
	length := int(Batch(data).int32(atLength))
	switch {
	case length < smallestOldMessage, len(data) > atMagic && data[atMagic] > magic:
		return 0, ErrHeader
	case length > len(data)-atLeaderEpoch:
		return 0, nil
	}
	return atLeaderEpoch + length, nil
}

func checkHeader(b Batch, maxBytes int) error {
	if b.BaseOffset() != 0 {
		return errcode.New(kerr.InvalidRecord, "The record batch's base offset must be 0, not %d.", b.BaseOffset())
	}
	if err := checkSize(b, maxBytes); err != nil {
		return err
	}
	if err := b.CheckCRC(); err != nil {
		return err
	}
	switch {
	case b.Count() <= 0 || int64(b.Count()) != b.NextOffset():
		return errcode.New(kerr.InvalidRecord, "The record batch declares %d records for the offsets 0 to %d.", b.Count(), b.LastOffset())
	case b.Control():
		return errcode.New(kerr.InvalidRecord, "Clients may not write control records.")
	case b.ProducerID() >= 0 && b.BaseSequence() < 0:
		return errcode.New(kerr.InvalidRecord, "The record batch has a producer id, but the sequence number %d.", b.BaseSequence())
	case b.ProducerID() < 0 && b.Transactional():
		return errcode.New(kerr.InvalidRecord, "The record batch is transactional, but has no producer id.")
	}
	return nil
}

func checkSize(b Batch, maxBytes int) error {
	if len(b) > maxBytes {
		return errcode.New(kerr.MessageTooLarge, "The record batch has %d bytes, and max.message.bytes allows %d.", len(b), maxBytes)
	}
	return nil
}

// recordSummary is what a pass over acceptable records learns.
type recordSummary struct {
	maxTimestamp int64
	misnumbered  bool
}

func checkRecords(b Batch, records []byte, rules *Rules) (recordSummary, error) {
	found := recordSummary{maxTimestamp: NoTimestamp}
	var refused invalidRecords
	var r Record
	rd := b.reader(records)
	for i := int32(0); rd.next(&r); i++ {
		switch ownTime := !rules.LogAppendTime && r.Timestamp != NoTimestamp; {
		case rules.Compacted && r.Key == nil:
			refused.add(i, kerr.InvalidRecord, "A compacted topic cannot accept a record without a key.")
		case ownTime && (r.Timestamp < rules.Earliest || r.Timestamp > rules.Latest):
			refused.add(i, kerr.InvalidTimestamp, "The timestamp %d is outside the range from %d to %d that the topic allows.",
				r.Timestamp, rules.Earliest, rules.Latest)
		case !ownTime && b.LogAppendTime():
			refused.add(i, kerr.InvalidTimestamp, "A producer may not set the timestamp type to LogAppendTime.")
		}
		found.maxTimestamp = max(found.maxTimestamp, r.Timestamp)
		found.misnumbered = found.misnumbered || r.Offset != int64(i)
	}
	switch {
	case rd.err != nil:
		return found, rd.err
	case refused.cause != nil:
		return found, new(refused)
	}
	return found, nil
}

// normalize gives a valid batch the topic's codec and timestamp type, a true
// maximum timestamp, and consecutive offsets.
func (s *scratch) normalize(b Batch, records []byte, found recordSummary, rules *Rules) (Batch, error) {
	codec, fixed := ParseCodec(rules.Compression)
	if !fixed {
		codec = b.Codec()
	}
	flags, maxTimestamp := b.flags()&flagTransactional|byte(codec), found.maxTimestamp
	if rules.LogAppendTime {
		flags, maxTimestamp = flags|flagLogAppendTime, rules.Now
	}
	// Under the producer's LogAppendTime flag the records' own times were not checked.
	rewrite := found.misnumbered || b.LogAppendTime()
	if rewrite {
		records = renumber(b, records)
	}
	switch {
	case rewrite || codec != b.Codec():
		b = s.compress(codec, append(make([]byte, 0, len(b)), b[:HeaderSize]...), records)
		if err := checkSize(b, rules.MaxBytes); err != nil {
			return nil, err
		}
	case flags == b.flags() && maxTimestamp == b.MaxTimestamp():
		return b, nil
	}
	b.setFlags(flags)
	b.setInt64(atMaxTimestamp, maxTimestamp)
	return b.seal(), nil
}

func renumber(b Batch, records []byte) []byte {
	out := make([]byte, 0, len(records))
	var r Record
	rd := b.reader(records)
	for i := int64(0); rd.next(&r); i++ {
		r.Offset = i
		out = appendRecord(out, &r, 0, b.BaseTimestamp())
	}
	return out
}
