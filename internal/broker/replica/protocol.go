package replica

import (
	"encoding/binary"
	"errors"
	"time"

	"github.com/tidemark-log/tidemark/internal/broker/replica/isr"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
)

// The replication request. Its connection is its session.
//
// A follower asks for a partition once, and the ask stays open at the leader
// until there is news, however long that takes. Each ask gets at most one
// answer, after which the follower asks again. A request therefore carries only
// the partitions that changed, and so does a reply.
//
// The leader keeps the latest request to reply to. A newer one replaces it, and
// the older gets no reply: a follower can speak at any moment.
//
// Numbers are big-endian, and durations are in milliseconds.
//
//	request = terms ask*
//	terms   = broker(4) brokerEpoch(8) maxWait(4) maxBytes(4)
//	          partitionBytes(4) throttleDelay(4) throttleBytes(4)
//	ask     = topicID(16) partition(4) serial(8) leaderEpoch(4) lastEpoch(4)
//	          end(8) start(8) cleaned(8) highWatermark(8) floor(8) frontier(8) flags(1)
//
//	reply   = (answer batches)*
//	answer  = topicID(16) partition(4) serial(8) verdict(1) flags(1)
//	          highWatermark(8) start(8) floor(8) frontier(8) epoch(4) epochEnd(8)
//	          gapsEnd(8) length(4)
const (
	replicateKey     = apikey.Replicate
	replicateVersion = 0

	termsSize  = 32
	askSize    = 85
	answerSize = 86
)

var errMalformed = errors.New("malformed replication message")

// terms says who is asking, and for how much.
type terms struct {
	broker      int32
	brokerEpoch int64

	maxWait        time.Duration // for news that is not urgent
	maxBytes       int
	partitionBytes int
	// Throttled asks get nothing for throttleDelay, and then throttleBytes in all.
	throttleDelay time.Duration
	throttleBytes int
}

// ask tells the leader where a follower's log stands. That acknowledges all
// before Position.End, and asks for what comes after.
type ask struct {
	id metadata.PartitionID
	// serial rises with each ask of one process, and is echoed in the answer. Zero
	// withdraws the partition.
	serial      uint64
	leaderEpoch int32
	lastEpoch   int32 // of the follower's last batch, or -1
	isr.Position
	highWatermark int64
	compaction
	flags flags
}

type flags uint8

const (
	throttled flags = 1 << iota // the bytes count against the follower's throttle
	suspect                     // in an ask: the last answer held a bad batch
	prompted                    // in an ask: the answer to the one before it has been applied
	// In an ask, draining says that the follower knows of a later leader. In an answer it
	// says that the old one does too, and that the epoch ends at epochEnd.
	draining
	oneEpoch // in an answer: all of the batches were written in the answer's epoch
)

func (f flags) when(set bool) flags {
	if set {
		return f
	}
	return 0
}

// verdict is the leader's opinion of an ask.
type verdict uint8

const (
	unheard     verdict = iota // not judged yet, and never sent
	matched                    // the follower's log is a prefix of the leader's
	diverged                   // it must cut its log
	outOfRange                 // it must empty its log, and go on at the leader's start
	missedPurge                // likewise, as it holds keys whose tombstones are gone
	unreadable                 // the leader cannot read its own log; it should ask later
)

// answer is the news for one ask. length bytes of whole batches follow it. With
// outOfRange and missedPurge, those bytes are instead the producer state from before the
// leader's start, if there is any.
type answer struct {
	id            metadata.PartitionID
	serial        uint64
	verdict       verdict
	flags         flags
	highWatermark int64
	start         int64
	compaction
	diverging EpochEnd
	// gapsEnd is where a batch that follows a gap must end, at the latest. It is 0 if the log has none.
	gapsEnd int64
	length  int
}

func (t *terms) appendTo(b []byte) []byte {
	b = put32(b, t.broker)
	b = put64(b, t.brokerEpoch)
	b = put32(b, t.maxWait.Milliseconds())
	b = put32(b, t.maxBytes)
	b = put32(b, t.partitionBytes)
	b = put32(b, (t.throttleDelay + time.Millisecond - 1).Milliseconds())
	return put32(b, t.throttleBytes)
}

// readRequest returns a request's terms, and its asks still encoded.
func readRequest(body []byte) (t terms, asks fields, err error) {
	if len(body) < termsSize || (len(body)-termsSize)%askSize != 0 {
		return t, nil, errMalformed
	}
	f := fields(body)
	t = terms{
		broker:         f.int32(),
		brokerEpoch:    f.int64(),
		maxWait:        time.Duration(f.int32()) * time.Millisecond,
		maxBytes:       int(f.int32()),
		partitionBytes: int(f.int32()),
		throttleDelay:  time.Duration(f.int32()) * time.Millisecond,
		throttleBytes:  int(f.int32()),
	}
	if t.broker < 0 || t.maxWait <= 0 || t.maxBytes <= 0 || t.partitionBytes <= 0 || t.throttleBytes <= 0 {
		return t, nil, errMalformed
	}
	return t, f, nil
}

func (a *ask) appendTo(b []byte) []byte {
	b = putID(b, a.id)
	b = put64(b, a.serial)
	b = put32(b, a.leaderEpoch)
	b = put32(b, a.lastEpoch)
	b = put64(b, a.End)
	b = put64(b, a.Start)
	b = put64(b, a.Cleaned)
	b = put64(b, a.highWatermark)
	b = put64(b, a.floor)
	b = put64(b, a.frontier)
	return append(b, byte(a.flags))
}

func (f *fields) ask() ask {
	return ask{
		id:            f.id(),
		serial:        uint64(f.int64()),
		leaderEpoch:   f.int32(),
		lastEpoch:     f.int32(),
		Position:      isr.Position{End: f.int64(), Start: f.int64(), Cleaned: f.int64()},
		highWatermark: f.int64(),
		compaction:    compaction{floor: f.int64(), frontier: f.int64()},
		flags:         flags(f.take(1)[0]),
	}
}

func (a *answer) appendTo(b []byte) []byte {
	b = putID(b, a.id)
	b = put64(b, a.serial)
	b = append(b, byte(a.verdict), byte(a.flags))
	b = put64(b, a.highWatermark)
	b = put64(b, a.start)
	b = put64(b, a.floor)
	b = put64(b, a.frontier)
	b = put32(b, a.diverging.Epoch)
	b = put64(b, a.diverging.End)
	b = put64(b, a.gapsEnd)
	return put32(b, a.length)
}

// readAnswer decodes an answer, after which its reply has rest bytes left.
func readAnswer(header *[answerSize]byte, rest int) (answer, error) {
	f := fields(header[:])
	a := answer{
		id:            f.id(),
		serial:        uint64(f.int64()),
		verdict:       verdict(f.take(1)[0]),
		flags:         flags(f.take(1)[0]),
		highWatermark: f.int64(),
		start:         f.int64(),
		compaction:    compaction{floor: f.int64(), frontier: f.int64()},
		diverging:     EpochEnd{Epoch: f.int32(), End: f.int64()},
		gapsEnd:       f.int64(),
		length:        int(f.int32()),
	}
	if a.serial == 0 || a.verdict < matched || a.verdict > unreadable || a.start < 0 || a.length < 0 || a.length > rest {
		return a, errMalformed
	}
	return a, nil
}

func put32[T int | int32 | int64](b []byte, v T) []byte {
	return binary.BigEndian.AppendUint32(b, uint32(min(int64(v), 1<<31-1)))
}

func put64[T int64 | uint64](b []byte, v T) []byte {
	return binary.BigEndian.AppendUint64(b, uint64(v))
}

func putID(b []byte, id metadata.PartitionID) []byte {
	return put32(append(b, id.TopicID[:]...), id.Index)
}

// fields is the unread part of a message whose length has been checked.
type fields []byte

func (f *fields) take(n int) []byte {
	taken := (*f)[:n]
	*f = (*f)[n:]
	return taken
}

func (f *fields) int32() int32 { return int32(binary.BigEndian.Uint32(f.take(4))) }
func (f *fields) int64() int64 { return int64(binary.BigEndian.Uint64(f.take(8))) }

func (f *fields) id() metadata.PartitionID {
	return metadata.PartitionID{TopicID: [16]byte(f.take(16)), Index: f.int32()}
}
