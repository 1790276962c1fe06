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
}

func newView(image *metadata.Image, cfg *config.Node) *view {
	r := cfg.Replication
	stall := min(r.StalledFollowerDeadline, r.LagTimeMax)
	if stall <= 0 {
		stall = r.LagTimeMax
	}
	stall = min(stall, maxStall)
	// Followers that are silent because they died must be fenced first.
	cutOff := stall + cfg.Quorum.SessionTimeout
	return &view{image: image, config: cfg, limits: isr.Limits{Lag: r.LagTimeMax, Stall: stall, CutOff: cutOff}}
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
	u := &update{m: m, view: next, delta: delta, configs: map[[16]byte]*config.Topic{}}
	if !m.started {
		m.start(u)
		return
	}
	u.recordRun(delta)
	for _, t := range delta.DeletedTopics {
		for index := range t.Partitions() {
			u.remove(metadata.PartitionID{TopicID: t.ID, Index: index})
		}
	}
	for _, c := range delta.Partitions {
		u.partition(c.Topic, c.Index, c.New)
	}
	if delta.Configs {
		u.everything()
		m.scrubChanged.raise()
	}
	for _, t := range delta.TopicConfigs {
		u.topic(t)
	}
	if delta.Configs || len(delta.TopicConfigs) > 0 {
		m.retainNow.raise()
	}
	if delta.Brokers {
		m.brokersChanged(old, next)
	}
	if old.image.Position.ControllerEpoch != image.Position.ControllerEpoch {
		m.concerns.filled.raise() // The new controller has heard none of them.
	}
}

// start takes up the first image that holds this process's registration. Any
// earlier one may be older than what the last process saw: acting on it could
// resume a leadership long lost, or delete a log that is in use.
func (m *Manager) start(u *update) {
	if self := u.view.image.Broker(m.id); self == nil || self.Epoch != m.controller.Epoch() {
		return
	}
	u.discardStale()
	u.recordRun(nil)
	u.everything()
	m.started = true
	m.startUpkeep()
}

// update is one call of Apply.
type update struct {
	m       *Manager
	view    *view
	delta   *metadata.Delta
	configs map[[16]byte]*config.Topic // by topic id
}

func (u *update) config(t *metadata.Topic) *config.Topic {
	cfg := u.configs[t.ID]
	if cfg == nil {
		cfg = u.view.config.Topic(t.Config)
		u.configs[t.ID] = cfg
	}
	return cfg
}

func (u *update) everything() {
	for t := range u.view.image.Topics() {
		u.topic(t)
	}
}

func (u *update) topic(t *metadata.Topic) {
	for index, state := range t.Partitions() {
		u.partition(t, index, state)
	}
}

func (u *update) partition(t *metadata.Topic, index int32, state *metadata.Partition) {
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

func (m *Manager) add(name storage.Name, state *metadata.Partition, cfg *config.Topic) *Partition {
	m.vacate(name)
	open := m.store.Create
	if !m.started {
		open = m.store.Resume
	}
	p := &Partition{
		m:      m,
		id:     metadata.PartitionID{TopicID: name.TopicID, Index: name.Partition},
		topic:  name.Topic,
		state:  state,
		config: cfg,
		epoch:  -1,
	}
	if p.offline = m.takeBack(name, state); p.offline == nil {
		p.log, p.offline = open(name, cfg)
	}
	if p.offline == nil {
		p.floor = p.log.Purged()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	p.lines = m.early[p.id]
	delete(m.early, p.id)
	m.partitions[p.id] = p
	return p
}

// remove ends a replica that is no longer assigned to this broker.
func (u *update) remove(id metadata.PartitionID) {
	m := u.m
	p := m.lookup(id)
	if p == nil {
		return
	}
	p.retire()
	m.mu.Lock()
	delete(m.partitions, id)
	// A follower may already know of a later time when this broker leads again.
	if lines := p.surrenderLines(); len(lines) > 0 {
		m.early[id] = lines
	}
	m.mu.Unlock()
	if p.log != nil {
		u.discard(p.log)
	}
}
