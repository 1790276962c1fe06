package quorum

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/controller"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

type fullStore struct{}

func (fullStore) Admit(*metadata.Image, []metadata.Record) error { return kerr.PolicyViolation }

// A commit that fails ends the controller's term, and the broker would ask the next.
func TestATopicThatTheStoreCannotHoldIsNotTakenBack(t *testing.T) {
	settings, _, err := config.FromMap(map[string]string{"log.dirs": "/data"})
	if err != nil {
		t.Fatal(err)
	}
	image, _ := metadata.Empty().Apply([]metadata.Record{&metadata.BrokerRecord{}})
	b := &batch{controller: controller.New(controller.Options{Config: func() *config.Node { return settings }}), limits: fullStore{}, image: image}
	if _, err := b.handle(controller.TakeBack{Topic: "t", ID: [16]byte{1}, Holders: [][]int32{{0}}}); !errors.Is(err, kerr.PolicyViolation) || len(b.groups) > 0 {
		t.Errorf("%d groups are to be committed: %v", len(b.groups), err)
	}
}
