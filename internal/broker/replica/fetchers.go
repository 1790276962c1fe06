package replica

import (
	"context"
	"sync"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

// source is what the partitions of one fetcher have in common. The directory
// is part of it so that a slow disk holds up no copying to another.
type source struct {
	leader int32
	dir    string
	lane   int // of num.replica.fetchers
}

func (p *Partition) source() source {
	lanes := max(p.m.view.Load().config.Replication.Fetchers, 1)
	// Placement repeats with the number of brokers, so indexes must be mixed.
	mixed := (uint32(p.id.Index) + uint32(p.id.TopicID[15])) * 2654435761 >> 16
	return source{leader: p.state.Leader, dir: p.log.Dir(), lane: int(mixed) % lanes}
}

// fetchers holds a fetcher for each source that has partitions. Its mutex is
// taken before theirs.
type fetchers struct {
	mu       sync.Mutex
	bySource map[source]*fetcher
}

func (fs *fetchers) join(p *Partition) *fetcher {
	from := p.source()
	fs.mu.Lock()
	defer fs.mu.Unlock()
	f := fs.bySource[from]
	if f == nil {
		ctx, stop := context.WithCancel(p.m.tasks.ctx)
		f = &fetcher{m: p.m, source: from, stop: stop, wake: newSignal(), members: map[metadata.PartitionID]*member{}}
		if fs.bySource == nil {
			fs.bySource = map[source]*fetcher{}
		}
		fs.bySource[from] = f
		p.m.tasks.start(func(context.Context) { f.run(ctx) })
	}
	f.add(p)
	return f
}

func (fs *fetchers) leave(p *Partition) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if f := p.fetcher; f.remove(p) == 0 {
		f.stop()
		delete(fs.bySource, f.source)
	}
}

// brokersChanged reconnects the fetchers whose own broker or whose leader has
// registered anew. A leader counts only asks that carry the current epoch.
func (m *Manager) brokersChanged(old, next *view) {
	registered := func(id int32) bool {
		before, _ := old.Active(id)
		after, _ := next.Active(id)
		return before != after
	}
	m.fetchers.mu.Lock()
	defer m.fetchers.mu.Unlock()
	for from, f := range m.fetchers.bySource {
		if registered(m.id) || registered(from.leader) {
			f.reconnect()
		}
	}
}
