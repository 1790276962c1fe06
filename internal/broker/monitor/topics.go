package monitor

import (
	"maps"
	"sync"
	"time"

	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// topicTotals sums the replicas' traffic by topic. Unlike a sum over the present
// replicas, it does not fall when one moves away.
type topicTotals struct {
	mu      sync.Mutex
	sampled time.Time
	totals  map[string]status.Traffic
}

// sampleTopics also updates the replicas' rates. The caller holds topics.mu.
func (n *Node) sampleTopics() {
	t, now, image := &n.topics, time.Now(), n.Image()
	if t.totals == nil {
		t.totals, t.sampled = map[string]status.Traffic{}, now.Add(-status.SampleInterval)
	}
	for topic, added := range n.Replicas.SampleTraffic(now.Sub(t.sampled)) {
		t.totals[topic] = t.totals[topic].Plus(added)
	}
	t.sampled = now
	maps.DeleteFunc(t.totals, func(topic string, _ status.Traffic) bool { return image.Topic(topic) == nil })
}

// TopicTraffic returns the totals of the topics that have had traffic since the broker started.
func (n *Node) TopicTraffic() map[string]status.Traffic {
	n.topics.mu.Lock()
	defer n.topics.mu.Unlock()
	n.sampleTopics()
	return maps.Clone(n.topics.totals)
}
