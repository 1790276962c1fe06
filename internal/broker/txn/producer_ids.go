package txn

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
)

// blockTimeout bounds the wait for a block. Clients retry the refusal that follows.
const blockTimeout = 3 * time.Second

// Controller is the broker's way to the active controller.
type Controller interface {
	Epoch() int64
	Do(context.Context, kmsg.Request) (kmsg.Response, error)
	ReserveProducerIDs(ctx context.Context, first, next int64) error
}

// ProducerIDs hands out ids from blocks that the controller reserves for this broker
// (KIP-730). What is left of a block when the broker stops is never used.
type ProducerIDs struct {
	broker     int32
	controller Controller

	mu        vfs.Mutex // held while the next block is fetched
	next, end int64
}

// NewProducerIDs returns a supply that fetches its first block when first used.
func NewProducerIDs(broker int32, controller Controller) *ProducerIDs {
	return &ProducerIDs{broker: broker, controller: controller}
}

// Next returns an id that no producer in the cluster has had.
func (s *ProducerIDs) Next(ctx context.Context) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, blockTimeout)
	defer cancel()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next == s.end && !s.refill(ctx) {
		return -1, kerr.CoordinatorLoadInProgress
	}
	s.next++
	return s.next - 1, nil
}

// Reserve keeps the ids first..next from every broker's supply, unless any has been handed out.
func (s *ProducerIDs) Reserve(ctx context.Context, first, next int64) error {
	ctx, cancel := context.WithTimeout(ctx, blockTimeout)
	defer cancel()
	return s.controller.ReserveProducerIDs(ctx, first, next)
}

func (s *ProducerIDs) refill(ctx context.Context) bool {
	resp, err := s.controller.Do(ctx, &kmsg.AllocateProducerIDsRequest{BrokerID: s.broker, BrokerEpoch: s.controller.Epoch()})
	block, _ := resp.(*kmsg.AllocateProducerIDsResponse)
	if err != nil || block.ErrorCode != 0 {
		return false
	}
	s.next, s.end = block.ProducerIDStart, block.ProducerIDStart+int64(block.ProducerIDLen)
	return true
}
