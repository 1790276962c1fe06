package replica

import "sync"

// OnLeadership has listen called whenever this broker starts an epoch as the
// leader of one of the topic's partitions, or stops leading one. Call it once
// for a topic, before the first Apply. The calls are serial and in order, and
// must not block.
func (m *Manager) OnLeadership(topic string, listen func(partition, leaderEpoch int32, leading bool)) {
	l := &m.listeners
	l.mu.Lock()
	defer l.mu.Unlock()
	l.byTopic[topic] = listen
}

// listeners carries changes of role from under a partition's lock, where their
// order is known, to callbacks that run outside it.
type listeners struct {
	mu        sync.Mutex
	byTopic   map[string]func(partition, leaderEpoch int32, leading bool)
	calls     []func()
	notifying bool
}

func (r *localReplica) announceRole(leading bool) {
	l := &r.m.listeners
	l.mu.Lock()
	defer l.mu.Unlock()
	if listen := l.byTopic[r.topic]; listen != nil {
		epoch := r.state.LeaderEpoch
		l.calls = append(l.calls, func() { listen(r.id.Index, epoch, leading) })
		r.roleChanged = true
	}
}

func (l *listeners) notify() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.notifying {
		return
	}
	l.notifying = true
	for len(l.calls) > 0 {
		calls := l.calls
		l.calls = nil
		l.mu.Unlock()
		for _, call := range calls {
			call()
		}
		l.mu.Lock()
	}
	l.notifying = false
}
