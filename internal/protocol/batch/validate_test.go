package batch

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/snappy"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const three = "[0@10 k0=v0][1@30 k1=v1][2@20 k2=v2]"

func TestRefusals(t *testing.T) {
	for _, tc := range []struct {
		name   string
		change func(*sent, *Rules)
		damage func([]byte) []byte
		want   *kerr.Error
	}{
		{"nothing", nil, func([]byte) []byte { return nil }, kerr.InvalidRecord},
		{"cut short", nil, func(b []byte) []byte { return b[:len(b)-1] }, kerr.InvalidRecord},
		{"two batches", nil, func(b []byte) []byte { return append(b, b...) }, kerr.InvalidRecord},
		{"flipped bit", nil, func(b []byte) []byte { b[len(b)-1] ^= 1; return b }, kerr.CorruptMessage},
		{"negative length", nil, func(b []byte) []byte { b[8] = 0xff; return b }, kerr.CorruptMessage},
		{"length inside the header", nil, func(b []byte) []byte { Batch(b).setInt32(8, 20); return b[:32] }, kerr.CorruptMessage},
		{"old magic", func(s *sent, _ *Rules) { s.Magic = 1 }, nil, kerr.InvalidRecord},
		{"unknown magic", func(s *sent, _ *Rules) { s.Magic = 3 }, nil, kerr.CorruptMessage},
		{"base offset", func(s *sent, _ *Rules) { s.FirstOffset = 5 }, nil, kerr.InvalidRecord},
		{"too large", func(_ *sent, r *Rules) { r.MaxBytes = 70 }, nil, kerr.MessageTooLarge},
		{"no records", func(s *sent, _ *Rules) { s.records, s.NumRecords, s.LastOffsetDelta = nil, 0, -1 }, nil, kerr.InvalidRecord},
		{"count against offsets", func(s *sent, _ *Rules) { s.LastOffsetDelta = 7 }, nil, kerr.InvalidRecord},
		{"fewer records", func(s *sent, _ *Rules) { s.records = s.records[:2] }, nil, kerr.InvalidRecord},
		{"more records", func(s *sent, _ *Rules) { s.NumRecords, s.LastOffsetDelta = 2, 1 }, nil, kerr.InvalidRecord},
		{"control", func(s *sent, _ *Rules) { s.Attributes |= flagControl }, nil, kerr.InvalidRecord},
		{"no sequence", func(s *sent, _ *Rules) { s.ProducerID = 4 }, nil, kerr.InvalidRecord},
		{"transaction of nobody", func(s *sent, _ *Rules) { s.Attributes |= flagTransactional }, nil, kerr.InvalidRecord},
		{"unknown codec", func(s *sent, _ *Rules) { s.Attributes = 6 }, nil, kerr.UnsupportedCompressionType},
		{"garbage", func(s *sent, _ *Rules) { s.pack = func([]byte) []byte { return []byte("\x7fnot records") } }, nil, kerr.InvalidRecord},
		{"no key", func(s *sent, r *Rules) { s.records[1].Key, r.Compacted = nil, true }, nil, kerr.InvalidRecord},
		{"too early", func(_ *sent, r *Rules) { r.Earliest = 11 }, nil, kerr.InvalidTimestamp},
		{"too late", func(_ *sent, r *Rules) { r.Latest = 29 }, nil, kerr.InvalidTimestamp},
		{"no key, then too late", func(s *sent, r *Rules) { s.records[0].Key, r.Compacted, r.Latest = nil, true, 29 }, nil, kerr.InvalidTimestamp},
		{"broker's timestamp type", func(s *sent, r *Rules) { s.Attributes |= flagLogAppendTime; r.LogAppendTime = true }, nil, kerr.InvalidTimestamp},
	} {
		for _, codec := range codecs {
			s, rules := send(codec, 10, 30, 20), lenient()
			if tc.change != nil {
				tc.change(s, &rules)
			}
			data := s.bytes()
			if tc.damage != nil {
				data = tc.damage(data)
			}
			if _, err := Validate(data, rules); !errors.Is(err, tc.want) {
				t.Errorf("%s, %v: got %v, want %v", tc.name, codec, err, tc.want.Message)
			}
		}
	}
}

func TestMalformedRecords(t *testing.T) {
	for name, record := range map[string]string{
		"empty":              "\x00",
		"null":               "\x01",
		"spare byte":         "\x0e\x00\x00\x00\x01\x01\x00\x00",
		"value past the end": "\x0c\x00\x00\x00\x01\x08\x00",
		"negative headers":   "\x0c\x00\x00\x00\x01\x01\x01",
		"missing header":     "\x0c\x00\x00\x00\x01\x01\x02",
		"null header key":    "\x10\x00\x00\x00\x01\x01\x02\x01\x01",
		"endless varint":     "\x16\x00\x00\x80\x80\x80\x80\x80\x00\x01\x01\x00",
	} {
		s := send(Uncompressed, 1)
		s.pack = func([]byte) []byte { return []byte(record) }
		if _, err := Validate(s.bytes(), lenient()); !errors.Is(err, kerr.InvalidRecord) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestRecordErrorsNameEachBadRecord(t *testing.T) {
	s, rules := send(Gzip, 10, 30, 20), lenient()
	s.records[0].Key, s.records[2].Key, rules.Compacted = nil, nil, true
	_, err := Validate(s.bytes(), rules)
	if got := RecordErrors(err); len(got) != 2 || got[0].Index != 0 || got[1].Index != 2 {
		t.Errorf("got %v", got)
	}
}

func TestGoodBatchIsStoredAsItCame(t *testing.T) {
	for _, codec := range codecs {
		s := send(codec, 10, 30, 20)
		s.records[2].Headers = []kmsg.Header{{Key: "h", Value: []byte("1")}, {Key: ""}}
		data := s.bytes()
		b := valid(t, append(slices.Clone(data), "partial"...), lenient())
		equal(t, bytes.Equal(b, data), true)
		equal(t, consumed(t, b), "[0@10 k0=v0][1@30 k1=v1][2@20 k2=v2 h:1 :]")
	}
}

func TestHeaderIsCorrectedInPlace(t *testing.T) {
	for _, codec := range codecs {
		s := send(codec, 10, 30, 20)
		s.MaxTimestamp = -1
		s.Attributes |= flagDeleteHorizon
		data := s.bytes()
		b := valid(t, data, lenient())
		_, hasHorizon := b.DeleteHorizon()
		equal(t, &b[0] == &data[0] && !hasHorizon, true)
		equal(t, b.MaxTimestamp(), 30)
		equal(t, consumed(t, b), three)

		rules := lenient()
		rules.LogAppendTime, rules.Latest = true, 0
		equal(t, consumed(t, valid(t, data, rules)), "[0@1000 k0=v0][1@1000 k1=v1][2@1000 k2=v2]")
	}
}

func TestRecordsAreRenumbered(t *testing.T) {
	for _, codec := range codecs {
		s := send(codec, 10, 30, 20)
		s.records[1].OffsetDelta = 900
		equal(t, consumed(t, valid(t, s.bytes(), lenient())), three)
	}
}

func TestTopicCodecReplacesTheProducers(t *testing.T) {
	for _, from := range codecs {
		for _, to := range codecs {
			data, rules := send(from, 10, 30, 20).bytes(), lenient()
			rules.Compression = to.String()
			var b Batch
			// A bubble each: pooled codecs must not belong to any.
			synctest.Test(t, func(t *testing.T) { b = valid(t, data, rules) })
			equal(t, b.Codec(), to)
			equal(t, consumed(t, b), three)
			equal(t, consumed(t, valid(t, b, lenient())), three)
		}
	}
	s, rules := send(Gzip, 1), lenient()
	s.records[0].Value, rules.Compression, rules.MaxBytes = make([]byte, 5000), "uncompressed", 1000
	_, err := Validate(s.bytes(), rules)
	equal(t, errors.Is(err, kerr.MessageTooLarge), true)
}

func TestDecompressedSizeIsBoundedExactly(t *testing.T) {
	for _, codec := range codecs[1:] {
		for _, size := range []int{100, 300 << 10, maxPooled + 1000} {
			s, rules := send(Uncompressed, 1), lenient()
			s.records[0].Value = bytes.Repeat([]byte("0123456789"), size/10)
			rules.MaxDecompressed = len(s.bytes()) - HeaderSize
			s.Attributes = int16(codec)
			streamed := *s
			streamed.pack = func(p []byte) []byte { return new(scratch).compress(codec, nil, p) }
			for _, data := range [][]byte{s.bytes(), streamed.bytes()} {
				valid(t, data, rules)
				tight := rules
				tight.MaxDecompressed--
				if _, err := Validate(data, tight); !errors.Is(err, kerr.MessageTooLarge) {
					t.Errorf("%v, %d bytes: %v", codec, size, err)
				}
			}
		}
	}
}

func TestSnappyBlocksMaySplitRecords(t *testing.T) {
	s := send(Snappy, 10, 30, 20)
	s.pack = func(p []byte) []byte {
		out := []byte(xerialMagic + "\x00\x00\x00\x01\x00\x00\x00\x01")
		for part := range slices.Chunk(p, 7) {
			block := snappy.Encode(nil, part)
			out = append(be.AppendUint32(out, uint32(len(block))), block...)
		}
		return out
	}
	equal(t, consumed(t, valid(t, s.bytes(), lenient())), three)
}

func TestFormatsThatConsumersCannotReadAreRefused(t *testing.T) {
	for name, tc := range map[string]struct {
		codec Codec
		pack  func([]byte) []byte
	}{
		"S2":             {Snappy, func(p []byte) []byte { return s2.Encode(nil, p) }}, //nolint:staticcheck // Its output is the bad input.
		"two LZ4 frames": {LZ4, func(p []byte) []byte { return append(clientCompress(LZ4, p[:9]), clientCompress(LZ4, p[9:])...) }},
		"linked LZ4 blocks": {LZ4, func(p []byte) []byte {
			return append([]byte("\x04\x22\x4d\x18\x40\x40\xc0"), new(scratch).compress(LZ4, nil, p)[lz4MinHeader:]...)
		}},
	} {
		s := send(tc.codec, 1)
		s.records[0].Value, s.pack = make([]byte, 1000), tc.pack
		if _, err := Validate(s.bytes(), lenient()); !errors.Is(err, kerr.InvalidRecord) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestUncompressedBatchNeedsNoAllocation(t *testing.T) {
	data, rules := textBatch(Uncompressed, 100, 100), lenient()
	equal(t, testing.AllocsPerRun(100, func() { _, _ = Validate(data, rules) }), 0)
}

func textBatch(codec Codec, records, size int) []byte {
	rng := rand.New(rand.NewPCG(1, 1))
	s := send(codec, make([]int64, records)...)
	for i := range s.records {
		var text []byte
		for len(text) < size {
			text = fmt.Appendf(text, `"field%d":%d,`, rng.IntN(8), rng.IntN(10000))
		}
		s.records[i].Key, s.records[i].Value = nil, text[:size]
	}
	return s.bytes()
}

func BenchmarkValidate(b *testing.B) {
	for _, codec := range codecs {
		for _, size := range []int{100, 1024} {
			b.Run(fmt.Sprintf("%v/%dB", codec, size), func(b *testing.B) {
				data, rules := textBatch(codec, 16384/size, size), lenient()
				b.SetBytes(16384)
				b.ReportAllocs()
				for b.Loop() {
					if _, err := Validate(data, rules); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}

// FuzzValidate checks that what is accepted can be read, filtered and accepted
// again. It repairs the checksum, which would otherwise stop most inputs.
func FuzzValidate(f *testing.F) {
	for _, codec := range codecs {
		f.Add(send(codec, 10, 30, 20).bytes(), uint8(codec))
		f.Add(textBatch(codec, 5, 100), uint8(7))
	}
	f.Fuzz(func(t *testing.T, data []byte, target uint8) {
		rules := lenient()
		rules.Compression, rules.MaxDecompressed = Codec(target).String(), 1<<20
		_, _ = Validate(slices.Clone(data), rules)
		if len(data) < HeaderSize {
			return
		}
		b, err := Validate(Batch(slices.Clone(data)).seal(), rules)
		if err != nil {
			return
		}
		next := int64(0)
		for r, err := range b.Records() {
			if err != nil || r.Offset != next || r.Timestamp > b.MaxTimestamp() {
				t.Fatalf("record %d of an accepted batch: %+v, %v", next, r, err)
			}
			next++
		}
		equal(t, next, b.NextOffset())
		equal(t, bytes.Equal(valid(t, slices.Clone(b), lenient()), b), true)
		kept, err := Filter(b, FilterOptions{Keep: func(r Record) bool { return r.Offset%2 == 0 }})
		if err != nil || kept.CheckCRC() != nil || int64(kept.Count()) != (next+1)/2 {
			t.Fatalf("filtering: %v", err)
		}
	})
}
