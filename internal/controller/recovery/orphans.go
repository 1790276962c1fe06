package recovery

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/tidemark-log/tidemark/internal/controller"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// maxOrphanIndex is above the partitions of any topic, and keeps a stray folder from passing for one.
const maxOrphanIndex = 300_000

// Orphan is a log that a broker has set aside, because the metadata did not explain it.
type Orphan struct {
	metadata.PartitionID
	Topic     string `json:"topic"`
	Broker    int32  `json:"broker"`
	LastEpoch int32  `json:"lastEpoch"`
}

// LostTopics makes topics of those orphans whose topic the image lacks, in order of name.
func LostTopics(image *metadata.Image, orphans []Orphan) (topics []controller.TakeBack) {
	orphans = slices.SortedFunc(slices.Values(orphans), func(a, b Orphan) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), bytes.Compare(a.TopicID[:], b.TopicID[:]), cmp.Compare(a.Index, b.Index), cmp.Compare(a.Broker, b.Broker))
	})
	for _, o := range orphans {
		if image.TopicByID(o.TopicID) != nil || image.WasDeleted(o.TopicID) || o.Index < 0 || o.Index >= maxOrphanIndex {
			continue
		}
		if len(topics) == 0 || topics[len(topics)-1].ID != o.TopicID {
			topics = append(topics, controller.TakeBack{Topic: o.Topic, ID: o.TopicID})
		}
		t := &topics[len(topics)-1]
		for len(t.Holders) <= int(o.Index) {
			t.Holders = append(t.Holders, nil)
		}
		if !slices.Contains(t.Holders[o.Index], o.Broker) {
			t.Holders[o.Index] = append(t.Holders[o.Index], o.Broker)
		}
		t.LeaderEpoch = max(t.LeaderEpoch, o.LastEpoch+leaderEpochGap)
	}
	return topics
}
