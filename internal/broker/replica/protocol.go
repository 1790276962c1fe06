package replica

import (
	"encoding/binary"
	"errors"
	"time"

	"github.com/tidemark-log/tidemark/internal/broker/replica/isr"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
)

// The replication request, which stands in for Kafka's follower Fetch. It is always
// incremental, as in KIP-227, and its connection is its session.
//
// A follower fetches a partition once, and the fetch stays open at the leader until
// there is an update, however long that takes. Each fetch gets at most one response,
// after which the follower fetches again. So a message carries only the partitions
// that changed.
//
// The leader parks the latest request. A newer one replaces it, and the older gets
// no response: a follower can send at any moment.
//
// Numbers are big-endian, and durations are in milliseconds.
//
//	request       = header fetchRequest*
//	header        = broker(4) brokerEpoch(8) maxWait(4) maxBytes(4)
//	                partitionBytes(4) throttleDelay(4) throttleBytes(4)
//	fetchRequest  = topicID(16) partition(4) serial(8) leaderEpoch(4) lastEpoch(4)
//	                end(8) start(8) cleaned(8) highWatermark(8)
//	                cleanedByAll(8) cleanedByAny(8) flags(1)
//
//	response      = (fetchResponse payload)*
//	fetchResponse = topicID(16) partition(4) serial(8) status(1) flags(1)
//	                highWatermark(8) start(8) cleanedByAll(8) cleanedByAny(8)
//	                epoch(4) epochEnd(8) gapsEnd(8) length(4)
const (
	replicateKey     = apikey.Replicate
	replicateVersion = 0

	headerSize        = 32
	fetchRequestSize  = 85
	fetchResponseSize = 86
)

var errMalformed = errors.New("malformed replication message")

// requestHeader says who is fetching, and for how much.
type requestHeader struct {
	broker      int32
	brokerEpoch int64

	maxWait        time.Duration // for updates that are not urgent
	maxBytes       int
	partitionBytes int
	// Throttled fetches get nothing for throttleDelay, and then throttleBytes in all.
	throttleDelay time.Duration
	throttleBytes int
}

// fetchRequest is a follower's fetch of one partition. It acknowledges every record
// before Position.End.
type fetchRequest struct {
	id metadata.PartitionID
	// serial rises with each fetch of one process, and is echoed in the response. Zero
	// takes the partition out of the session.
	serial      uint64
	leaderEpoch int32
	lastEpoch   int32 // of the follower's last batch, or -1
	isr.Position
	highWatermark int64
	cleaned       cleanerProgress
	flags         flags
}

type flags uint8

const (
	throttled     flags = 1 << iota // the bytes count against the follower's throttle
	sawCorruption                   // in a request: the last response held a bad batch
	appliedLast                     // in a request: the response to the one before it has been applied
	// In a request, draining says that the follower knows of a later leader. In a response it
	// says that the old one does too, and that the epoch ends at epochEnd.
	draining
	oneEpoch // in a response: all of the batches were written in its epoch
)

func (f flags) when(set bool) flags {
	if set {
		return f
	}
	return 0
}

// fetchStatus is what the leader finds when it compares a fetch with its log.
type fetchStatus uint8

const (
	parked      fetchStatus = iota // not compared yet, and never sent
	matched                        // the follower's log is a prefix of the leader's
	diverged                       // it must truncate its log
	outOfRange                     // it must empty its log, and go on at the leader's start
	missedPurge                    // likewise, as it holds keys whose tombstones are gone
	unreadable                     // the leader cannot read its own log; the follower should retry
)

// fetchResponse answers one fetchRequest. A payload of length bytes follows it: whole
// batches or, with outOfRange and missedPurge, any producer state from before the leader's start.
type fetchResponse struct {
	id            metadata.PartitionID
	serial        uint64
	status        fetchStatus
	flags         flags
	highWatermark int64
	start         int64
	cleaned       cleanerProgress
	diverging     EpochEnd
	// gapsEnd is where a batch that follows a gap must end, at the latest. It is 0 if the log has none.
	gapsEnd int64
	length  int
}

func (h *requestHeader) appendTo(b []byte) []byte {
	b = put32(b, h.broker)
	b = put64(b, h.brokerEpoch)
	b = put32(b, h.maxWait.Milliseconds())
	b = put32(b, h.maxBytes)
	b = put32(b, h.partitionBytes)
	b = put32(b, (h.throttleDelay + time.Millisecond - 1).Milliseconds())
	return put32(b, h.throttleBytes)
}

// readRequest returns a request's header, and its fetches still encoded.
func readRequest(body []byte) (h requestHeader, fetches fields, err error) {
	if len(body) < headerSize || (len(body)-headerSize)%fetchRequestSize != 0 {
		return h, nil, errMalformed
	}
	f := fields(body)
	h = requestHeader{
		broker:         f.int32(),
		brokerEpoch:    f.int64(),
		maxWait:        time.Duration(f.int32()) * time.Millisecond,
		maxBytes:       int(f.int32()),
		partitionBytes: int(f.int32()),
		throttleDelay:  time.Duration(f.int32()) * time.Millisecond,
		throttleBytes:  int(f.int32()),
	}
	if h.broker < 0 || h.maxWait <= 0 || h.maxBytes <= 0 || h.partitionBytes <= 0 || h.throttleBytes <= 0 {
		return h, nil, errMalformed
	}
	return h, f, nil
}

func (r *fetchRequest) appendTo(b []byte) []byte {
	b = putID(b, r.id)
	b = put64(b, r.serial)
	b = put32(b, r.leaderEpoch)
	b = put32(b, r.lastEpoch)
	b = put64(b, r.End)
	b = put64(b, r.Start)
	b = put64(b, r.Cleaned)
	b = put64(b, r.highWatermark)
	b = put64(b, r.cleaned.byAll)
	b = put64(b, r.cleaned.byAny)
	return append(b, byte(r.flags))
}

func (f *fields) fetchRequest() fetchRequest {
	return fetchRequest{
		id:            f.id(),
		serial:        uint64(f.int64()),
		leaderEpoch:   f.int32(),
		lastEpoch:     f.int32(),
		Position:      isr.Position{End: f.int64(), Start: f.int64(), Cleaned: f.int64()},
		highWatermark: f.int64(),
		cleaned:       cleanerProgress{byAll: f.int64(), byAny: f.int64()},
		flags:         flags(f.take(1)[0]),
	}
}

func (r *fetchResponse) appendTo(b []byte) []byte {
	b = putID(b, r.id)
	b = put64(b, r.serial)
	b = append(b, byte(r.status), byte(r.flags))
	b = put64(b, r.highWatermark)
	b = put64(b, r.start)
	b = put64(b, r.cleaned.byAll)
	b = put64(b, r.cleaned.byAny)
	b = put32(b, r.diverging.Epoch)
	b = put64(b, r.diverging.End)
	b = put64(b, r.gapsEnd)
	return put32(b, r.length)
}

// readFetchResponse decodes a fetchResponse, after which the message has rest bytes left.
func readFetchResponse(header *[fetchResponseSize]byte, rest int) (fetchResponse, error) {
	f := fields(header[:])
	r := fetchResponse{
		id:            f.id(),
		serial:        uint64(f.int64()),
		status:        fetchStatus(f.take(1)[0]),
		flags:         flags(f.take(1)[0]),
		highWatermark: f.int64(),
		start:         f.int64(),
		cleaned:       cleanerProgress{byAll: f.int64(), byAny: f.int64()},
		diverging:     EpochEnd{Epoch: f.int32(), End: f.int64()},
		gapsEnd:       f.int64(),
		length:        int(f.int32()),
	}
	if r.serial == 0 || r.status < matched || r.status > unreadable || r.start < 0 || r.length < 0 || r.length > rest {
		return r, errMalformed
	}
	return r, nil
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
