package replica

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/broker/replica/isr"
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
	throttleChanged := cfg.FollowerThrottled.Has(p.id.Index, p.m.id) != p.config.FollowerThrottled.Has(p.id.Index, p.m.id)
	now := time.Now()
	p.config, p.minISR = cfg, minISR
	p.setState(state, now)
	if p.log != nil {
		p.log.SetConfig(cfg)
	}
	p.inspect()
	p.takeRole(now)
	p.offerTail()
	if throttleChanged {
		p.askAgain()
	}
}

// retire ends the partition's roles for good.
func (p *Partition) retire() {
	p.mu.Lock()
	defer p.unlock()
	p.retired = true
	p.cancelMove()
	p.takeRole(time.Now())
}

// takeRole makes the role match the metadata. An old role ends at once. A new
// one begins only while the log stands still, as it starts from the log's end:
// if a write is in progress, endWrite calls takeRole again.
func (p *Partition) takeRole(now time.Time) {
	usable := !p.retired && p.offline == nil
	leads := usable && p.state.Leader == p.m.id
	follows := usable && !leads && p.state.Leader != metadata.NoBroker && p.damage == nil && p.assigned()
	newEpoch := p.epoch != p.state.LeaderEpoch

	if !leads && p.leader != nil {
		p.resign()
	}
	if p.fetcher != nil && (!follows || p.fetcher.source != p.source()) {
		p.m.fetchers.leave(p)
		p.fetcher, p.asked = nil, 0
		p.wakeWatchers()
	}
	if !p.writing.IsZero() && (newEpoch || p.leader == nil) {
		return
	}
	p.epoch = p.state.LeaderEpoch
	switch {
	case leads:
		p.lead(newEpoch, now)
	case follows && (newEpoch || p.fetcher == nil):
		p.follow()
	}
	if usable {
		p.considerFlush(now)
		p.considerRepair()
	}
	p.considerReport()
}

func (p *Partition) lead(newEpoch bool, now time.Time) {
	a := isr.Assignment{
		Replicas:       p.state.Replicas,
		ISR:            p.state.ISR,
		Offline:        p.state.Offline,
		PartitionEpoch: p.state.PartitionEpoch,
		MinISR:         p.minISR,
		Recovering:     p.state.Recovering,
	}
	if p.leader != nil && !newEpoch {
		p.explainChanges(a)
		p.leader.Update(a, now)
		p.leader.Stored(p.stored())
	} else {
		// From one of its own epochs to the next the log is never cut, so
		// writes that wait may go on waiting.
		if p.leader == nil {
			p.ledSince = p.epoch
		}
		p.confirming = p.finish(p.confirming, len(p.confirming), kerr.NotLeaderForPartition) // Roll calls are numbered by epoch.
		p.log.BeginEpoch(p.epoch)
		p.leader = isr.New(p.m.id, a, isr.Log{End: p.log.End(), Stored: p.stored(), HighWatermark: p.log.HighWatermark()}, now)
		p.handOver, p.full, p.compaction = "", time.Time{}, p.within(p.log.End())
		for i := range p.lines {
			p.lines[i].standing = unheard
		}
		p.announceRole(true)
		p.wakeWatchers()
	}
	for i := range p.lines {
		p.hear(&p.lines[i], now)
	}
	p.step(now)
}

// resign fails the waiting writes. They may commit all the same, or their
// offsets may come to hold other records: this replica can no longer tell.
func (p *Partition) resign() {
	p.leader, p.handOver, p.tailSent = nil, "", time.Now()
	p.committing = p.finish(p.committing, len(p.committing), kerr.NotLeaderForPartition)
	p.storing = p.finish(p.storing, len(p.storing), kerr.NotLeaderForPartition)
	p.confirming = p.finish(p.confirming, len(p.confirming), kerr.NotLeaderForPartition)
	p.announceRole(false)
	p.wakeWatchers()
}

// beginWrite marks the start of a change to the log. The caller holds pen and mu.
func (p *Partition) beginWrite(now time.Time) {
	p.writing = now
	if p.leader != nil {
		p.patrol()
	}
}

// endWrite marks its end, and begins any role that has waited for it.
func (p *Partition) endWrite(now time.Time, err error) {
	p.writing = time.Time{}
	p.noteOutcome(now, err)
	if err != nil || p.epoch != p.state.LeaderEpoch || p.leader == nil && p.fetcher == nil {
		p.takeRole(now)
	}
}
