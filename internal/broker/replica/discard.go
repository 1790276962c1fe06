package replica

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/storage"
)

// discards holds the logs that are no longer needed. They are deleted apart from
// Apply, because that waits for their disk. Any that are left when the process
// ends are found again by the next.
type discards struct {
	added signal

	mu     sync.Mutex
	byName map[storage.Name]*storage.Log // without the topic id, as on disk
}

func folderOf(name storage.Name) storage.Name {
	return storage.Name{Topic: name.Topic, Partition: name.Partition}
}

func (d *discards) add(log *storage.Log) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.byName[folderOf(log.Name())] = log
	d.added.raise()
}

func (m *Manager) discard(ctx context.Context) {
	for m.discards.added.wait(ctx, 0) {
		m.discards.mu.Lock()
		names := slices.Collect(maps.Keys(m.discards.byName))
		m.discards.mu.Unlock()
		for i := 0; i < len(names) && ctx.Err() == nil; i++ {
			m.vacate(names[i])
		}
	}
}

// vacate returns once no discarded log has that topic name and partition.
func (m *Manager) vacate(name storage.Name) {
	d, folder := &m.discards, folderOf(name)
	d.mu.Lock()
	log := d.byName[folder]
	d.mu.Unlock()
	if log == nil {
		return
	}
	if err := m.store.Delete(log); err != nil {
		m.logger.Warn(fmt.Sprintf("The log of %s-%d is no longer needed here, but cannot be deleted: %v", name.Topic, name.Partition, err),
			event.Disk.Attr(), "topic", name.Topic, "partition", name.Partition, "broker", m.id)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.byName[folder] == log {
		delete(d.byName, folder)
	}
}
