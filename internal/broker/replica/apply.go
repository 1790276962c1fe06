package replica

import (
	"slices"
	"time"

	"github.com/tidemark-log/tidemark/internal/broker/replica/isr"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/storage"
)

// maxStall stands in for a limit of "never", to which nothing could be added without overflow.
const maxStall = config.Forever / 2

// view is the metadata and the settings that go with it. It is immutable.
type view struct {
	image  *metadata.Image
	config *config.Node
	limits isr.Limits
	level2 bool // the cluster is at level 2 or above
}

func newView(image *metadata.Image, cfg *config.Node) *view {
	r := cfg.Replication
	stall := min(r.StalledFollowerDeadline, r.LagTimeMax)
	if stall <= 0 {
		stall = r.LagTimeMax
	}
	stall = min(stall, maxStall)
	// Followers that are silent because they died must be fenced first.
	limits := isr.Limits{Lag: r.LagTimeMax, Stall: stall, Isolation: stall + cfg.Quorum.SessionTimeout}
	return &view{image: image, config: cfg, limits: limits, level2: image.Level() >= metadata.Level2}
}

// Active implements isr.Brokers.
func (v *view) Active(id int32) (epoch int64, active bool) {
	b := v.image.Broker(id)
	if b == nil {
		return -1, false
	}
	return b.Epoch, b.Active()
}

func (v *view) env(now time.Time) isr.Env { return isr.Env{Now: now, Brokers: v, Limits: v.limits} }

// Apply brings the replicas in line with new metadata. Calls must be serial. It
// takes time in proportion to the delta, and waits for no write in progress.
func (m *Manager) Apply(image *metadata.Image, delta *metadata.Delta) {
	m.applying.Lock()
	defer m.applying.Unlock()
	next := newView(image, m.config())
	old := m.view.Swap(next)
	u := &metadataUpdate{m: m, view: next, delta: delta, configs: map[[16]byte]*config.Topic{}}
	if !m.started {
		m.start(u)
		return
	}
	u.recordUnsynced(delta)
	for _, t := range delta.DeletedTopics {
		for index := range t.Partitions() {
			u.remove(metadata.PartitionID{TopicID: t.ID, Index: index})
		}
	}
	if len(delta.DeletedTopics) > 0 && m.tiering != nil {
		m.tiering.topicDeleted.raise()
	}
	for _, c := range delta.Partitions {
		u.partition(c.Topic, c.Index, c.New)
	}
	if delta.Configs {
		u.allTopics()
		m.scrubChanged.raise()
	}
	for _, t := range delta.TopicConfigs {
		u.topic(t)
	}
	if delta.Configs || len(delta.TopicConfigs) > 0 {
		m.retainNow.raise()
	}
	if delta.Brokers || old.level2 != next.level2 {
		m.fetchers.clusterChanged(old, next)
		m.failovers.applied(image)
	}
	if old.image.Position.ControllerEpoch != image.Position.ControllerEpoch {
		m.toReport.filled.raise() // The new controller has none of the reports.
	}
}

// start takes up the first image that holds this process's registration. Any
// earlier one may be older than what the last process saw: acting on it could
// resume a leadership long lost, or delete a log that is in use.
func (m *Manager) start(u *metadataUpdate) {
	if self := u.view.image.Broker(m.id); self == nil || self.Epoch != m.controller.Epoch() {
		return
	}
	u.discardStale()
	u.recordUnsynced(nil)
	u.allTopics()
	m.started = true
	m.startLogTasks()
}

// metadataUpdate is one call of Apply.
type metadataUpdate struct {
	m       *Manager
	view    *view
	delta   *metadata.Delta
	configs map[[16]byte]*config.Topic // by topic id
}

func (u *metadataUpdate) config(t *metadata.Topic) *config.Topic {
	cfg := u.configs[t.ID]
	if cfg == nil {
		cfg = u.view.config.Topic(t.Config)
		u.configs[t.ID] = cfg
	}
	return cfg
}

func (u *metadataUpdate) allTopics() {
	for t := range u.view.image.Topics() {
		u.topic(t)
	}
}

func (u *metadataUpdate) topic(t *metadata.Topic) {
	for index, state := range t.Partitions() {
		u.partition(t, index, state)
	}
}

func (u *metadataUpdate) partition(t *metadata.Topic, index int32, state *metadata.Partition) {
	id := metadata.PartitionID{TopicID: t.ID, Index: index}
	if !slices.Contains(state.Replicas, u.m.id) {
		u.unassign(id, state)
		return
	}
	cfg := u.config(t)
	p := u.m.lookup(id)
	if p == nil {
		p = u.m.add(storage.Name{Topic: t.Name, Partition: index, TopicID: t.ID}, state, cfg)
	}
	p.unassignedBy = nil
	p.update(state, cfg, u.view.image.MinISR(t, state))
}

func idOf(name storage.Name) metadata.PartitionID {
	return metadata.PartitionID{TopicID: name.TopicID, Index: name.Partition}
}

func (m *Manager) add(name storage.Name, state *metadata.Partition, cfg *config.Topic) *Partition {
	m.discardNow(name)
	open := m.store.Create
	if !m.started {
		open = m.store.Resume
	}
	p := &Partition{localReplica: localReplica{m: m, id: idOf(name), topic: name.Topic, state: state, config: cfg, epoch: -1}}
	p.self, p.remotes.localReplica = p, &p.localReplica
	if p.offline = m.reclaimOrphan(name, state); p.offline == nil {
		p.log, p.offline = open(name, cfg)
	}
	if p.offline == nil {
		p.cleaned.byAll = p.log.Purged()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	p.remotes.list = m.earlyFetches[p.id]
	delete(m.earlyFetches, p.id)
	m.partitions[p.id] = p
	return p
}

// remove ends a replica that is no longer assigned to this broker.
func (u *metadataUpdate) remove(id metadata.PartitionID) {
	m := u.m
	p := m.lookup(id)
	if p == nil {
		return
	}
	p.close()
	m.mu.Lock()
	delete(m.partitions, id)
	// A follower may already know of a later time when this broker leads again.
	m.setEarlyFetches(id, p.remotes.detach())
	m.mu.Unlock()
	if p.log != nil {
		u.discard(p.log)
	}
}

// recordUnsynced tells the store of the topics whose records this broker is about to
// acknowledge before they are on disk. All others survive a power loss whole, so
// their replicas stay eligible to lead. A nil delta stands for every topic.
func (u *metadataUpdate) recordUnsynced(delta *metadata.Delta) {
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
