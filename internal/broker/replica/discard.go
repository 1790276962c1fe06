package replica

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/storage"
)

// discard is a log that is no longer needed, and the store's method that removes it.
type discard struct {
	log    *storage.Log
	remove func(*storage.Log) error
}

// discards queues logs for removal. Apply leaves that to another goroutine, because it
// waits for the disk. Any that are left when the process ends are found again by the next.
type discards struct {
	added signal

	mu       sync.Mutex
	byFolder map[storage.Name]discard
}

// folderOf leaves out the topic id, as a log's folder does.
func folderOf(name storage.Name) storage.Name {
	return storage.Name{Topic: name.Topic, Partition: name.Partition}
}

func (d *discards) add(log *storage.Log, remove func(*storage.Log) error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.byFolder[folderOf(log.Name())] = discard{log, remove}
	d.added.raise()
}

// discardStale discards, at start-up, the logs that this broker must not go on with.
func (u *metadataUpdate) discardStale() {
	for _, log := range u.m.store.Logs() {
		switch state := u.view.image.Partition(idOf(log.Name())); {
		case state == nil || !slices.Contains(state.Replicas, u.m.id):
			u.discard(log)
		case u.delta.Overridden && !slices.Contains(slices.Concat(state.ISR, state.ELR, state.LastKnownELR), u.m.id):
			// The same leader epoch may hold other records here than on the leader.
			u.m.discards.add(log, func(log *storage.Log) error { return u.m.store.SetAside(log, "diverged") })
		}
	}
}

// discard deletes a log that is not assigned to this broker, if a committed record
// took it away. That the metadata lacks it proves nothing: it may have been restored.
func (u *metadataUpdate) discard(log *storage.Log) {
	var removed bool
	switch state := u.view.image.Partition(idOf(log.Name())); {
	case u.m.started && !u.delta.Compared:
		removed = true
	case state == nil:
		removed = u.view.image.WasDeleted(log.Name().TopicID)
	default: // Dropping a replica raises the leader epoch.
		removed = state.LeaderEpoch > log.LastEpoch() && !u.delta.Overridden
	}
	if removed {
		u.m.discards.add(log, u.m.store.Delete)
	} else {
		u.m.discards.add(log, u.m.store.SetOrphanAside)
	}
}

func (m *Manager) runDiscards(ctx context.Context) {
	for m.discards.added.wait(ctx, 0) {
		m.discards.mu.Lock()
		names := slices.Collect(maps.Keys(m.discards.byFolder))
		m.discards.mu.Unlock()
		for i := 0; i < len(names) && ctx.Err() == nil; i++ {
			m.discardNow(names[i])
		}
	}
}

// discardNow returns once no discarded log has that topic name and partition.
func (m *Manager) discardNow(name storage.Name) {
	d, folder := &m.discards, folderOf(name)
	d.mu.Lock()
	next := d.byFolder[folder]
	d.mu.Unlock()
	if next.log == nil {
		return
	}
	if err := next.remove(next.log); err != nil {
		m.logger.Warn(fmt.Sprintf("The log of %s-%d is no longer needed here, but cannot be removed: %v", name.Topic, name.Partition, err),
			event.Disk.Attr(), "topic", name.Topic, "partition", name.Partition, "broker", m.id)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.byFolder[folder].log == next.log {
		delete(d.byFolder, folder)
	}
}

// reclaimOrphan looks among the orphans for a log that an election is waiting for.
func (m *Manager) reclaimOrphan(name storage.Name, state *metadata.Partition) error {
	if state.Leader != metadata.NoBroker || !slices.Contains(state.LastKnownELR, m.id) {
		return nil
	}
	return m.store.TakeBack(name)
}
