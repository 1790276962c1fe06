package replica

import (
	"slices"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

// recordRun tells the store of the topics whose records this broker is about to
// acknowledge before they are on disk. All others survive a power loss whole, so
// their replicas stay eligible to lead. A nil delta stands for everything.
func (u *update) recordRun(delta *metadata.Delta) {
	var unsynced [][16]byte
	consider := func(t *metadata.Topic) {
		if u.config(t).FlushMessages != 1 {
			unsynced = append(unsynced, t.ID)
		}
	}
	if delta == nil || delta.Configs {
		for t := range u.view.image.Topics() {
			consider(t)
		}
	} else {
		for _, t := range delta.TopicConfigs {
			consider(t)
		}
		for _, c := range delta.Partitions {
			if slices.Contains(c.New.Replicas, u.m.id) {
				consider(c.Topic)
			}
		}
	}
	u.m.store.RecordRun(u.m.controller.Epoch(), slices.Compact(unsynced))
}
