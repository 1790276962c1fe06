package replica

import "sync"

// OnLeadership has listen called whenever this broker starts an epoch as the
// leader of one of the topic's partitions, or stops leading one. Call it once
// for a topic, before the first Apply. The calls are serial and in order, and
// must not block.
func (m *Manager) OnLeadership(topic string, listen func(partition, leaderEpoch int32, leading bool)) {
	l := &m.leadership
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.listeners == nil {
		l.listeners = map[string]func(int32, int32, bool){}
	}
	l.listeners[topic] = listen
}

// leadership carries changes of role from under a partition's lock, where their
// order is known, to listeners that run outside it.
type leadership struct {
	mu         sync.Mutex
	listeners  map[string]func(partition, leaderEpoch int32, leading bool)
	news       []func()
	delivering bool
}

func (p *Partition) announceRole(leading bool) {
	l := &p.m.leadership
	l.mu.Lock()
	defer l.mu.Unlock()
	if listen := l.listeners[p.topic]; listen != nil {
		epoch := p.state.LeaderEpoch
		l.news = append(l.news, func() { listen(p.id.Index, epoch, leading) })
		p.announce = true
	}
}

func (l *leadership) deliver() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.delivering {
		return
	}
	l.delivering = true
	for len(l.news) > 0 {
		news := l.news
		l.news = nil
		l.mu.Unlock()
		for _, tell := range news {
			tell()
		}
		l.mu.Lock()
	}
	l.delivering = false
}
