package replica

import (
	"time"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// update takes in the partition's metadata and settings.
func (p *Partition) update(state *metadata.Partition, cfg *config.Topic, minISR int) {
	p.mu.Lock()
	defer p.unlock()
	if state.PartitionEpoch < p.state.PartitionEpoch {
		return
	}
	throttle := p.m.view.Load().throttlesFollower(p.id.Index, p.m.id, state, cfg)
	throttleChanged := throttle != p.fetchThrottled
	now := time.Now()
	p.config, p.minISR, p.fetchThrottled = cfg, minISR, throttle
	p.setState(state, now)
	if p.log != nil {
		p.log.SetConfig(cfg)
	}
	p.checkLog()
	p.updateRole(now)
	p.remotes.offerTail()
	if throttleChanged {
		p.follower.fetchAgain()
	}
}

// close ends the partition's roles for good.
func (p *Partition) close() {
	p.mu.Lock()
	defer p.unlock()
	p.closed = true
	p.cancelMove()
	p.updateRole(time.Now())
}

// updateRole makes the role match the metadata. An old role ends at once. A new one
// waits for a write in progress, after which changeLog calls updateRole again.
func (p *Partition) updateRole(now time.Time) {
	leads := p.usable() && p.state.Leader == p.m.id
	follows := p.usable() && !leads && p.state.Leader != metadata.NoBroker && p.damage == nil && p.assigned()
	newEpoch := p.epoch != p.state.LeaderEpoch

	if !leads {
		p.resign()
	}
	p.endRemote(leads)
	if p.follower != nil && (!follows || p.follower.fetcher.key != p.fetcherKey()) {
		p.follower.stop()
		p.follower = nil
	}
	if !p.writingSince.IsZero() && (newEpoch || p.leader == nil) {
		return
	}
	if newEpoch {
		p.epoch, p.resigned = p.state.LeaderEpoch, nil
	}
	switch {
	case leads && p.beginRemote():
	case leads:
		if p.leader == nil {
			p.leader = &leader{localReplica: &p.localReplica, remotes: &p.remotes, firstEpoch: p.epoch}
		}
		p.leader.update(newEpoch, now)
	case follows && (newEpoch || p.follower == nil):
		if p.follower == nil {
			p.follower = newFollower(&p.localReplica)
		}
		p.follower.beginEpoch()
	}
	if p.usable() {
		p.maybeFlush(now)
		p.maybeRepair()
	}
	p.maybeReport()
}

// resign ends the leader's role, if the replica has it.
func (p *Partition) resign() {
	if p.leader != nil {
		p.leader.stop()
		p.leader = nil
		p.endRemote(false)
	}
}
