package txn

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// blocks hands out two ids at each of its starts, and then fails.
type blocks []int64

func (*blocks) Epoch() int64 { return 1 }

func (*blocks) ReserveProducerIDs(context.Context, int64, int64) error { return errors.ErrUnsupported }

func (b *blocks) Do(context.Context, kmsg.Request) (kmsg.Response, error) {
	if len(*b) == 0 {
		return nil, context.DeadlineExceeded
	}
	start := (*b)[0]
	*b = (*b)[1:]
	return &kmsg.AllocateProducerIDsResponse{ProducerIDStart: start, ProducerIDLen: 2}, nil
}

func TestIDsComeOnlyFromReservedBlocks(t *testing.T) {
	source := NewProducerIDs(1, &blocks{10, 50})
	var ids []int64
	id, err := source.Next(t.Context())
	for ; err == nil; id, err = source.Next(t.Context()) {
		ids = append(ids, id)
	}
	if !slices.Equal(ids, []int64{10, 11, 50, 51}) || !errors.Is(err, kerr.CoordinatorLoadInProgress) {
		t.Errorf("got %v, then %v", ids, err)
	}
}
