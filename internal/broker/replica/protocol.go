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
// there is an update, however long that takes. A response closes the fetch, after which
// the follower fetches again. So a message carries only the partitions that changed.
//
// Each request allows one response. A newer request replaces an unanswered one, so
// a follower can send at any moment.
//
// Version 1, from cluster level 2 on, adds the fields in brackets, and streaming. Over
// a long link the leader responds without waiting for requests, as far as its window
// allows, and leaves fetches open. The follower then acknowledges by repeating a fetch's
// serial with a later end.
//
// Numbers are big-endian, and durations are in milliseconds.
//
//	request       = header fetchRequest*
//	header        = broker(4) brokerEpoch(8) maxWait(4) maxBytes(4)
//	                partitionBytes(4) throttleDelay(4) throttleBytes(4)
//	                [responses(8) delayMicroseconds(4)]
//	fetchRequest  = topicID(16) partition(4) serial(8) leaderEpoch(4) lastEpoch(4)
//	                end(8) start(8) cleaned(8) highWatermark(8)
//	                cleanedByAll(8) cleanedByAny(8) flags(1) [check(8)]
//
//	response      = (fetchResponse payload)*
//	fetchResponse = topicID(16) partition(4) serial(8) status(1) flags(1)
//	                highWatermark(8) start(8) cleanedByAll(8) cleanedByAny(8)
//	                epoch(4) epochEnd(8) gapsEnd(8) length(4) [check(8)]
const replicateKey = apikey.Replicate

// version is a version of the replication request.
type version int16

const (
	lockstep  version = 0
	streaming version = 1

	maxFetchResponseSize = 94
)

func (v version) headerSize() int        { return [...]int{32, 44}[v] }
func (v version) fetchRequestSize() int  { return [...]int{85, 93}[v] }
func (v version) fetchResponseSize() int { return [...]int{86, maxFetchResponseSize}[v] }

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

	receipt receipt
}

// receipt tells the leader's window what has arrived. It acknowledges no record.
type receipt struct {
	responses int64         // how many the follower has read on this connection
	delay     time.Duration // since it began to read the last
}

// fetchRequest is a follower's fetch of one partition. It acknowledges every record
// before Position.End.
type fetchRequest struct {
	id metadata.PartitionID
	// serial rises with each new fetch of one process, and is echoed in responses. Zero
	// takes the partition out of the session.
	serial      uint64
	leaderEpoch int32
	lastEpoch   int32 // of the follower's last batch, or -1
	isr.Position
	highWatermark int64
	cleaned       cleanerProgress
	flags         flags
	check         int64 // that of the last response that the follower applied in this epoch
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
	// In a response, staysOpen says that the next will go on where this one ends, unasked.
	staysOpen
	// In a request, cancelled closes the fetch of that serial, and says nothing else.
	cancelled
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

// fetchResponse answers a fetchRequest. A payload of length bytes follows it: whole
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
	check   int64 // the leader's latest leadership check
}

func (h *requestHeader) appendTo(b []byte, v version) []byte {
	b = put32(b, h.broker)
	b = kbin.AppendInt64(b, h.brokerEpoch)
	b = put32(b, h.maxWait.Milliseconds())
	b = put32(b, h.maxBytes)
	b = put32(b, h.partitionBytes)
	b = put32(b, (h.throttleDelay + time.Millisecond - 1).Milliseconds())
	b = put32(b, h.throttleBytes)
	if v >= streaming {
		b = put32(kbin.AppendInt64(b, h.receipt.responses), h.receipt.delay.Microseconds())
	}
	return b
}

// readRequest returns a request's header, and its fetches still encoded.
func readRequest(body []byte, v version) (h requestHeader, fetches kbin.Reader, err error) {
	if len(body) < v.headerSize() || (len(body)-v.headerSize())%v.fetchRequestSize() != 0 {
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
	if v >= streaming {
		h.receipt = receipt{responses: f.Int64(), delay: time.Duration(f.Int32()) * time.Microsecond}
	}
	if h.broker < 0 || h.maxWait <= 0 || h.maxBytes <= 0 || h.partitionBytes <= 0 || h.throttleBytes <= 0 {
		return h, fetches, errMalformed
	}
	return h, f, nil
}

func (r *fetchRequest) appendTo(b []byte, v version) []byte {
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
	return putCheck(append(b, byte(r.flags)), r.check, v)
}

func readFetchRequest(f *kbin.Reader, v version) fetchRequest {
	return fetchRequest{
		id:            metadata.PartitionID{TopicID: f.Uuid(), Index: f.Int32()},
		serial:        uint64(f.Int64()),
		leaderEpoch:   f.Int32(),
		lastEpoch:     f.Int32(),
		Position:      isr.Position{End: f.Int64(), Start: f.Int64(), Cleaned: f.Int64()},
		highWatermark: f.Int64(),
		cleaned:       cleanerProgress{byAll: f.Int64(), byAny: f.Int64()},
		flags:         flags(f.Int8()),
		check:         readCheck(f, v),
	}
}

func (r *fetchResponse) appendTo(b []byte, v version) []byte {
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
	return putCheck(put32(b, r.length), r.check, v)
}

// readFetchResponse decodes a fetchResponse, after which the message has rest bytes left.
func readFetchResponse(header []byte, rest int, v version) (fetchResponse, error) {
	f := kbin.Reader{Src: header}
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
		check:         readCheck(&f, v),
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

func putCheck(b []byte, check int64, v version) []byte {
	if v < streaming {
		return b
	}
	return kbin.AppendInt64(b, check)
}

func readCheck(f *kbin.Reader, v version) int64 {
	if v < streaming {
		return 0
	}
	return f.Int64()
}
