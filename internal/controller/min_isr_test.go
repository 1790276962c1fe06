package controller

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// A broker of the first release takes a min ISR that is not stored for 1, so at
// level 1 the controller must never count on 2.
func TestAClusterFromLevel1KeepsItsMinISRUntilTheOperatorRaisesIt(t *testing.T) {
	c := newCluster(t, nil)
	c.image = metadata.Empty()
	c.handle(TakeOver{ClusterID: "test", Level: metadata.Level1})
	c.start(1, 2, 3)
	c.create("t", 1, -1)
	expect := func(when string, stored, inForce int) {
		t.Helper()
		topic := c.image.Topic("t")
		gotStored, got := metadata.MinISRIn(c.image.Config(metadata.ClusterResource())), c.image.MinISR(topic, topic.Partition(0))
		if gotStored != stored || got != inForce {
			t.Errorf("%s, %d is stored and %d is in force; want %d and %d", when, gotStored, got, stored, inForce)
		}
	}
	remove := func() int16 {
		return c.admin(setting(metadata.ClusterResource(), metadata.MinISRKey, "")).(*kmsg.IncrementalAlterConfigsResponse).Resources[0].ErrorCode
	}
	if remove() == 0 {
		t.Error("the stored value was removed at level 1")
	}
	c.create("__consumer_offsets", 1, 1)
	mark := c.admin(setting(metadata.TopicResource("__consumer_offsets"), config.AddReplicasKey, "true")).(*kmsg.IncrementalAlterConfigsResponse)
	if code := mark.Resources[0].ErrorCode; code != kerr.InvalidConfig.Code {
		t.Errorf("a key that the first release does not know was answered with code %d", code)
	}
	expect("at level 1", 1, 1)

	c.image, _ = c.image.Apply([]metadata.Record{&metadata.FeatureRecord{Name: metadata.LevelFeature, Level: metadata.Level2}})
	c.takeOver()
	c.start(4)
	expect("at level 2", 1, 1)
	remove()
	expect("once removed", 0, 2)
}
