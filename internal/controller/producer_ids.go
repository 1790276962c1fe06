package controller

import (
	"math"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

const (
	producerIDBlock = 1000
	// maxReservedProducerID keeps a reservation from using up all the ids.
	maxReservedProducerID = math.MaxInt64 / 2
)

// allocateProducerIDs gives a broker its next block of producer ids (KIP-730).
func (d *decision) allocateProducerIDs(req *kmsg.AllocateProducerIDsRequest) kmsg.Response {
	if _, err := d.registered(req.BrokerID, req.BrokerEpoch); err != nil {
		return &kmsg.AllocateProducerIDsResponse{ErrorCode: errcode.Of(err)}
	}
	start := d.image().NextProducerID
	d.write(&metadata.ProducerIDsRecord{Next: start + producerIDBlock})
	return &kmsg.AllocateProducerIDsResponse{ProducerIDStart: start, ProducerIDLen: producerIDBlock}
}

func (e ReserveProducerIDs) decide(d *decision) (any, error) {
	if e.Next > maxReservedProducerID {
		return nil, errcode.New(kerr.InvalidRequest, "Producer ids can be reserved up to %d, not %d.", int64(maxReservedProducerID), e.Next)
	}
	switch next := d.image().NextProducerID; {
	case next == e.Next: // A retry, or another mirror, which may share the range.
	case next > e.First || next > e.Next:
		return nil, errcode.New(kerr.CoordinatorLoadInProgress, "Producer ids from %d on were handed out meanwhile. Try again.", e.First)
	default:
		d.write(&metadata.ProducerIDsRecord{Next: e.Next})
	}
	return nil, nil
}
