package txn

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/broker/coordinator"
	"github.com/tidemark-log/tidemark/internal/broker/replica"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
)

// stalledLog takes writes, and commits them only if commits is set.
type stalledLog struct {
	coordinator.Log
	commits bool
}

func (stalledLog) Append(replica.Write) (replica.Written, error) { return replica.Written{}, nil }

func (l stalledLog) AwaitCommit(_ replica.Written, _ time.Time, done func(error)) {
	if l.commits {
		done(nil)
	}
}

func TestAMarkerThatIsNotReplicatedDoesNotHoldUpAStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewService(Options{Env: coordinator.Env{
			Config: func() *config.Node { return new(config.Node) }, Logger: slog.New(slog.DiscardHandler),
			Partition: func(_ [16]byte, index int32) (coordinator.Log, error) { return stalledLog{commits: index == 1}, nil },
		}})
		defer s.Close()
		id := [16]byte{1}
		image, _ := metadata.Empty().Apply([]metadata.Record{
			&metadata.TopicRecord{Name: "orders", ID: id},
			&metadata.PartitionRecord{PartitionID: metadata.PartitionID{TopicID: id}, Partition: metadata.Partition{Replicas: []int32{1}}},
			&metadata.PartitionRecord{PartitionID: metadata.PartitionID{TopicID: id, Index: 1}, Partition: metadata.Partition{Replicas: []int32{1}}},
		})
		s.Observe(image, nil)

		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		errs := s.WriteMarker(ctx, batch.Marker{Commit: true}, 2, []Partition{{"orders", 0}, {"orders", 1}})
		if !errors.Is(errs[0], kerr.RequestTimedOut) || errs[1] != nil {
			t.Errorf("got %v", errs)
		}
	})
}
