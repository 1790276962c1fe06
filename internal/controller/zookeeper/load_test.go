package zookeeper

import (
	"context"
	"log/slog"
	"strings"
	"testing"

	"github.com/tidemark-log/tidemark/internal/controller"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// Each of these is well-formed JSON, and would put a default in force.
func TestAnInvalidValueIsRestoredOrRefused(t *testing.T) {
	topic, cluster := metadata.TopicResource("t"), metadata.ClusterResource()
	for path, text := range map[string]string{
		configPath(topic):   `{"version":1,"config":{"cleanup.policy":"compcat"}}`,
		configPath(cluster): `{"version":1,"config":{}}`,
		producerIDsPath:     `{"version":1}`,
	} {
		h := newHistory(t)
		h.commit(newTopic("t", [16]byte{1}, 1, map[string]string{"cleanup.policy": "compact"}), []metadata.Record{
			&metadata.ConfigRecord{Resource: cluster, Config: map[string]string{metadata.MinISRKey: "2"}}, &metadata.ProducerIDsRecord{Next: 1000},
		})
		h.tree[path].data = []byte(text)
		if _, err := h.takeOver(nil); err == nil || !strings.Contains(err.Error(), path) {
			t.Errorf("%s, with no copy to restore it from: %v", path, err)
		}
		// The second reads what the first has restored.
		for _, committed := range []*metadata.Image{h.image, nil} {
			if image, err := h.takeOver(committed); err != nil || !same(image, h.image) {
				t.Errorf("%s was not restored: %v", path, err)
			}
		}
	}
}

func TestASettingThatANewerReleaseCommittedStands(t *testing.T) {
	h := newHistory(t)
	h.commit(newTopic("t", [16]byte{1}, 1, map[string]string{"novel": "1"}))
	if image, err := h.takeOver(h.image); err != nil || !same(image, h.image) {
		t.Errorf("it was not kept: %v", err)
	}
}

// takeOver loads the tree as a new controller does.
func (h *history) takeOver(committed *metadata.Image) (*metadata.Image, error) {
	l := &loader{
		source: h.tree, logger: slog.New(slog.DiscardHandler), validate: controller.CheckSettings, committed: committed,
		write: func(_ context.Context, ops ...op) error { return h.tree.do(ops[0]) },
	}
	return l.load(context.Background(), "test")
}
