package replica

import (
	"errors"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"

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
	b = kbin.AppendInt64(b, h.brokerEpoch)
	b = put32(b, h.maxWait.Milliseconds())
	b = put32(b, h.maxBytes)
	b = put32(b, h.partitionBytes)
	b = put32(b, (h.throttleDelay + time.Millisecond - 1).Milliseconds())
	return put32(b, h.throttleBytes)
}

// readRequest returns a request's header, and its fetches still encoded.
func readRequest(body []byte) (h requestHeader, fetches kbin.Reader, err error) {
	if len(body) < headerSize || (len(body)-headerSize)%fetchRequestSize != 0 {
		return h, fetches, errMalformed
	}
	f := kbin.Reader{Src: body}
	h = requestHeader{
		broker:         f.Int32(),
		brokerEpoch:    f.Int64(),
		maxWait:        time.Duration(f.Int32()) * time.Millisecond,
		maxBytes:       int(f.Int32()),
		partitionBytes: int(f.Int32()),
		throttleDelay:  time.Duration(f.Int32()) * time.Millisecond,
		throttleBytes:  int(f.Int32()),
	}
	if h.broker < 0 || h.maxWait <= 0 || h.maxBytes <= 0 || h.partitionBytes <= 0 || h.throttleBytes <= 0 {
		return h, fetches, errMalformed
	}
	return h, f, nil
}

func (r *fetchRequest) appendTo(b []byte) []byte {
	b = putID(b, r.id)
	b = kbin.AppendInt64(b, int64(r.serial))
	b = put32(b, r.leaderEpoch)
	b = put32(b, r.lastEpoch)
	b = kbin.AppendInt64(b, r.End)
	b = kbin.AppendInt64(b, r.Start)
	b = kbin.AppendInt64(b, r.Cleaned)
	b = kbin.AppendInt64(b, r.highWatermark)
	b = kbin.AppendInt64(b, r.cleaned.byAll)
	b = kbin.AppendInt64(b, r.cleaned.byAny)
	return append(b, byte(r.flags))
}

func readFetchRequest(f *kbin.Reader) fetchRequest {
	return fetchRequest{
		id:            metadata.PartitionID{TopicID: f.Uuid(), Index: f.Int32()},
		serial:        uint64(f.Int64()),
		leaderEpoch:   f.Int32(),
		lastEpoch:     f.Int32(),
		Position:      isr.Position{End: f.Int64(), Start: f.Int64(), Cleaned: f.Int64()},
		highWatermark: f.Int64(),
		cleaned:       cleanerProgress{byAll: f.Int64(), byAny: f.Int64()},
		flags:         flags(f.Int8()),
	}
}

func (r *fetchResponse) appendTo(b []byte) []byte {
	b = putID(b, r.id)
	b = kbin.AppendInt64(b, int64(r.serial))
	b = append(b, byte(r.status), byte(r.flags))
	b = kbin.AppendInt64(b, r.highWatermark)
	b = kbin.AppendInt64(b, r.start)
	b = kbin.AppendInt64(b, r.cleaned.byAll)
	b = kbin.AppendInt64(b, r.cleaned.byAny)
	b = put32(b, r.diverging.Epoch)
	b = kbin.AppendInt64(b, r.diverging.End)
	b = kbin.AppendInt64(b, r.gapsEnd)
	return put32(b, r.length)
}

// readFetchResponse decodes a fetchResponse, after which the message has rest bytes left.
func readFetchResponse(header *[fetchResponseSize]byte, rest int) (fetchResponse, error) {
	f := kbin.Reader{Src: header[:]}
	r := fetchResponse{
		id:            metadata.PartitionID{TopicID: f.Uuid(), Index: f.Int32()},
		serial:        uint64(f.Int64()),
		status:        fetchStatus(f.Int8()),
		flags:         flags(f.Int8()),
		highWatermark: f.Int64(),
		start:         f.Int64(),
		cleaned:       cleanerProgress{byAll: f.Int64(), byAny: f.Int64()},
		diverging:     EpochEnd{Epoch: f.Int32(), End: f.Int64()},
		gapsEnd:       f.Int64(),
		length:        int(f.Int32()),
	}
	if r.serial == 0 || r.status < matched || r.status > unreadable || r.start < 0 || r.length < 0 || r.length > rest {
		return r, errMalformed
	}
	return r, nil
}

// put32 caps a value that does not fit.
func put32[T int | int32 | int64](b []byte, v T) []byte {
	return kbin.AppendInt32(b, int32(min(int64(v), math.MaxInt32)))
}

func putID(b []byte, id metadata.PartitionID) []byte {
	return put32(kbin.AppendUuid(b, id.TopicID), id.Index)
}
