package batch

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var codecs = []Codec{Uncompressed, Gzip, Snappy, LZ4, Zstd}

func lenient() Rules {
	return Rules{MaxBytes: 1 << 21, Now: 1000, Earliest: math.MinInt64, Latest: math.MaxInt64}
}

// sent is a batch as franz-go encodes it, so that tests do not rest on this
// package's own writer.
type sent struct {
	kmsg.RecordBatch
	records []kmsg.Record
	// pack, if set, turns the encoded records into the payload.
	pack func([]byte) []byte
}

func send(codec Codec, timestamps ...int64) *sent {
	s := &sent{RecordBatch: kmsg.RecordBatch{
		Magic: 2, Attributes: int16(codec), PartitionLeaderEpoch: -1, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
		FirstTimestamp: timestamps[0], NumRecords: int32(len(timestamps)), LastOffsetDelta: int32(len(timestamps) - 1),
	}}
	for i, ts := range timestamps {
		s.MaxTimestamp = max(s.MaxTimestamp, ts)
		s.records = append(s.records, kmsg.Record{
			TimestampDelta64: ts - timestamps[0], OffsetDelta: int32(i), Key: fmt.Append(nil, "k", i), Value: fmt.Append(nil, "v", i),
		})
	}
	return s
}

func (s *sent) bytes() []byte {
	var payload []byte
	for _, r := range s.records {
		body := r.AppendTo(nil)[1:]
		payload = append(binary.AppendVarint(payload, int64(len(body))), body...)
	}
	if s.pack != nil {
		payload = s.pack(payload)
	} else {
		payload = clientCompress(Codec(s.Attributes&codecMask), payload)
	}
	s.Records, s.Length = payload, int32(49+len(payload))
	out := s.AppendTo(nil)
	binary.BigEndian.PutUint32(out[17:], crc32.Checksum(out[21:], crc32.MakeTable(crc32.Castagnoli)))
	return out
}

func clientCompress(codec Codec, data []byte) []byte {
	choice, ok := map[Codec]kgo.CompressionCodec{
		Gzip: kgo.GzipCompression(), Snappy: kgo.SnappyCompression(), LZ4: kgo.Lz4Compression(), Zstd: kgo.ZstdCompression(),
	}[codec]
	if !ok {
		return data
	}
	c, err := kgo.DefaultCompressor(choice)
	must(err)
	out, _ := c.Compress(new(bytes.Buffer), data)
	return out
}

// consumed describes b's records as a franz-go consumer sees them, and checks
// that Records agrees.
func consumed(t testing.TB, b Batch) string {
	t.Helper()
	got, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{KeepControlRecords: true},
		&kmsg.FetchResponseTopicPartition{RecordBatches: b}, kgo.DefaultDecompressor(), nil)
	if got.Err != nil {
		t.Fatal(got.Err)
	}
	var theirs, ours []byte
	for _, r := range got.Records {
		theirs = fmt.Appendf(theirs, "[%d@%d %s=%s", r.Offset, r.Timestamp.UnixMilli(), r.Key, r.Value)
		for _, h := range r.Headers {
			theirs = fmt.Appendf(theirs, " %s:%s", h.Key, h.Value)
		}
		theirs = append(theirs, ']')
	}
	for r, err := range b.Records() {
		if err != nil {
			t.Fatal(err)
		}
		ours = fmt.Appendf(ours, "[%d@%d %s=%s", r.Offset, r.Timestamp, r.Key, r.Value)
		for key, value := range r.Headers.All() {
			ours = fmt.Appendf(ours, " %s:%s", key, value)
		}
		ours = append(ours, ']')
	}
	if !bytes.Equal(ours, theirs) {
		t.Fatalf("Records gives %s, and franz-go %s", ours, theirs)
	}
	return string(theirs)
}

func valid(t testing.TB, data []byte, rules Rules) Batch {
	t.Helper()
	b, err := Validate(data, rules)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func equal[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}
