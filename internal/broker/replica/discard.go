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

// fate is what becomes of a discarded log.
type fate int

const (
	deleteLog fate = iota
	keepAsOrphan
	keepAsDiverged
)

// discards holds the logs that are no longer needed. They are deleted apart from
// Apply, because that waits for their disk. Any that are left when the process
// ends are found again by the next.
type discards struct {
	added signal

	mu     sync.Mutex
	byName map[storage.Name]*storage.Log // without the topic id, as on disk
	fates  map[*storage.Log]fate
}

func folderOf(name storage.Name) storage.Name {
	return storage.Name{Topic: name.Topic, Partition: name.Partition}
}

func (d *discards) add(log *storage.Log, f fate) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.fates == nil {
		d.fates = map[*storage.Log]fate{}
	}
	folder := folderOf(log.Name())
	delete(d.fates, d.byName[folder])
	d.byName[folder], d.fates[log] = log, f
	d.added.raise()
}

// discardStale discards, at start-up, the logs that this broker must not go on with.
func (u *update) discardStale() {
	for _, log := range u.m.store.Logs() {
		switch state := u.stateOf(log); {
		case state == nil || !slices.Contains(state.Replicas, u.m.id):
			u.discard(log)
		case u.delta.Overridden && !slices.Contains(slices.Concat(state.ISR, state.ELR, state.LastKnownELR), u.m.id):
			// The same leader epoch may hold other records here than on the leader.
			u.m.discards.add(log, keepAsDiverged)
		}
	}
}

// discard deletes a log that is not assigned to this broker, if a committed record
// took it away. That the metadata lacks it proves nothing: it may have been restored.
func (u *update) discard(log *storage.Log) {
	var removed bool
	switch state := u.stateOf(log); {
	case u.m.started && !u.delta.Compared:
		removed = true
	case state == nil:
		removed = u.view.image.WasDeleted(log.Name().TopicID)
	default: // Dropping a replica raises the leader epoch.
		removed = state.LeaderEpoch > log.LastEpoch() && !u.delta.Overridden
	}
	if removed {
		u.m.discards.add(log, deleteLog)
	} else {
		u.m.discards.add(log, keepAsOrphan)
	}
}

func (u *update) stateOf(log *storage.Log) *metadata.Partition {
	name := log.Name()
	return u.view.image.Partition(metadata.PartitionID{TopicID: name.TopicID, Index: name.Partition})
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
	f := d.fates[log]
	d.mu.Unlock()
	if log == nil {
		return
	}
	var err error
	switch f {
	case deleteLog:
		err = m.store.Delete(log)
	case keepAsOrphan:
		err = m.store.SetOrphanAside(log)
	case keepAsDiverged:
		err = m.store.SetAside(log, "diverged")
	}
	if err != nil {
		m.logger.Warn(fmt.Sprintf("The log of %s-%d is no longer needed here, but cannot be removed: %v", name.Topic, name.Partition, err),
			event.Disk.Attr(), "topic", name.Topic, "partition", name.Partition, "broker", m.id)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if delete(d.fates, log); d.byName[folder] == log {
		delete(d.byName, folder)
	}
}

// takeBack looks among the orphans for a log that an election is waiting for.
func (m *Manager) takeBack(name storage.Name, state *metadata.Partition) error {
	if state.Leader != metadata.NoBroker || !slices.Contains(state.LastKnownELR, m.id) {
		return nil
	}
	return m.store.TakeBack(name)
}
