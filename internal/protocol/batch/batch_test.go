package batch

import (
	"bytes"
	"errors"
	"math"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestNextTellsATornTailFromDamage(t *testing.T) {
	one := send(Uncompressed, 1, 2).bytes()
	b, rest, err := Next(append(bytes.Clone(one), one[:70]...))
	equal(t, err == nil && bytes.Equal(b, one) && len(rest) == 70, true)
	for size := range len(one) {
		_, rest, err := Next(one[:size])
		equal(t, errors.Is(err, ErrShort) && len(rest) == size, true)
	}
	_, _, err = Next(make([]byte, 100))
	equal(t, err, ErrHeader)
	one[len(one)-1]++
	equal(t, Batch(one).CheckCRC(), ErrChecksum)
}

func TestBuilderAgreesWithAClient(t *testing.T) {
	want := send(Uncompressed, 10, 30, 20)
	want.ProducerID, want.ProducerEpoch, want.FirstSequence, want.Attributes = 7, 3, math.MaxInt32-1, flagTransactional
	want.records[1].Headers = []kmsg.Header{{Key: "h", Value: []byte("1")}}
	w := Builder{Producer: &Producer{ID: 7, Epoch: 3, Sequence: math.MaxInt32 - 1, Transactional: true}}
	for range 2 {
		for _, r := range want.records {
			record := Record{Timestamp: 10 + r.TimestampDelta64, Key: r.Key, Value: r.Value}
			for _, h := range r.Headers {
				record.Headers.Add(h.Key, h.Value)
			}
			w.Add(record)
		}
		size, b := w.Size(), w.Build()
		equal(t, bytes.Equal(b, want.bytes()) && size == len(b), true)

		b.SetBaseOffset(100)
		b.SetLeaderEpoch(9)
		equal(t, b.CheckCRC(), nil)
		h, _ := Peek(b)
		equal(t, [...]int64{h.LastOffset(), int64(h.LeaderEpoch()), h.ProducerID(), int64(h.ProducerEpoch()), int64(h.LastSequence())},
			[...]int64{102, 9, 7, 3, 0})
	}
	equal(t, w.Build() == nil, true)
}

func TestMarker(t *testing.T) {
	for _, commit := range []bool{false, true} {
		want := Marker{ProducerID: 7, ProducerEpoch: 3, CoordinatorEpoch: 0x01020304, Commit: commit}
		b := want.Batch(55)
		got, err := b.Marker()
		equal(t, err == nil && got == want && b.Transactional() && b.LastSequence() == -1, true)
		kind := map[bool]string{false: "\x00", true: "\x01"}[commit]
		equal(t, consumed(t, b), "[0@55 \x00\x00\x00"+kind+"=\x00\x00\x01\x02\x03\x04]")
		_, err = b.Emptied().Marker()
		equal(t, err, ErrNoMarker)
	}
	_, err := Batch(send(Uncompressed, 1).bytes()).Marker()
	equal(t, err, ErrNoMarker)
}

func filter(t *testing.T, b Batch, opts FilterOptions, keep ...int64) Batch {
	t.Helper()
	opts.Keep = func(r Record) bool {
		for _, offset := range keep {
			if r.Offset == offset {
				return true
			}
		}
		return false
	}
	out, err := Filter(b, opts)
	equal(t, err, nil)
	return out
}

func TestFilterKeepsOffsetsAndProducer(t *testing.T) {
	for _, codec := range codecs {
		s := send(codec, 10, 30, 20, 15)
		s.FirstOffset, s.ProducerID, s.FirstSequence, s.PartitionLeaderEpoch = 100, 7, 40, 9
		b := Batch(s.bytes())
		equal(t, &filter(t, b, FilterOptions{DeleteHorizon: 5}, 100, 101, 102, 103)[0], &b[0])
		equal(t, filter(t, b, FilterOptions{}) == nil, true)

		some, none := filter(t, b, FilterOptions{}, 102), filter(t, b, FilterOptions{KeepEmpty: true})
		equal(t, consumed(t, some), "[102@20 k2=v2]")
		equal(t, some.Codec() == codec && some.MaxTimestamp() == 20, true)
		equal(t, consumed(t, none) == "" && len(none) == HeaderSize, true)
		for _, out := range []Batch{some, none} {
			equal(t, [...]int64{out.BaseOffset(), out.LastOffset(), out.ProducerID(), int64(out.LastSequence()), int64(out.LeaderEpoch())},
				[...]int64{100, 103, 7, 43, 9})
		}
	}
}

func TestDeleteHorizonIsSetOnceAndKeepsTimestamps(t *testing.T) {
	s := send(LZ4, 10, 30, 20)
	s.records[1].Value = nil
	b := filter(t, s.bytes(), FilterOptions{DeleteHorizon: 9000}, 0, 1, 2)
	equal(t, consumed(t, b), "[0@10 k0=v0][1@30 k1=][2@20 k2=v2]")
	b = filter(t, b, FilterOptions{DeleteHorizon: 9999}, 1)
	equal(t, consumed(t, b), "[1@30 k1=]")
	for _, b := range []Batch{b, filter(t, Marker{}.Batch(1), FilterOptions{DeleteHorizon: 9000}, 0)} {
		horizon, ok := b.DeleteHorizon()
		equal(t, ok && horizon == 9000, true)
	}
}
