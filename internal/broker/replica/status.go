package replica

import (
	"cmp"
	"slices"

	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
	"github.com/tidemark-log/tidemark/internal/storage"
)

// Status describes every replica, by topic and partition. It waits for no disk.
func (m *Manager) Status() []status.Replica { return StatusOf(m.all()) }

// StatusOf describes some replicas, in order of topic and partition.
func StatusOf(partitions []*Partition) []status.Replica {
	all := make([]status.Replica, len(partitions))
	for i, p := range partitions {
		all[i] = p.Status()
	}
	slices.SortFunc(all, func(a, b status.Replica) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
	return all
}

// Status describes the replica.
func (p *Partition) Status() status.Replica {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := status.Replica{Topic: p.topic, TopicID: p.id.TopicID, Partition: p.id.Index, Role: status.Waiting, LeaderEpoch: p.epoch}
	if p.log != nil {
		s.Start, s.End, s.Flushed = p.log.Start(), p.log.End(), p.log.Flushed()
		s.HighWatermark, s.LastStable = p.log.HighWatermark(), p.log.LastStable()
		s.Bytes, s.Dir, s.Remote = p.log.Size(), p.log.Dir(), p.remoteStatus()
		if start, known := p.logStart(); known {
			s.Start = start
		} else {
			s.StartUnknown = p.leader != nil
		}
	}
	if p.move != nil {
		s.MovingTo = p.move.dir
	}
	switch _, missing := p.state.MissingLog(p.m.id); {
	case p.offline != nil:
		s.Role, s.Problem = status.Offline, p.offline.Error()
	case missing && p.state.Leader == metadata.NoBroker:
		s.Problem = "its log may be in a log directory that the broker has started without"
	case p.damage != nil:
		s.Problem = "damaged: " + p.damage.Reason
	case p.follower != nil && p.follower.refusedToTruncate:
		s.Problem = errWillNotTruncate.Error()
	}
	if p.follower != nil {
		s.Role = status.Follower
	}
	if p.leader == nil {
		return s
	}
	s.Role = status.Leader
	for _, f := range p.leader.isr.Followers() {
		fs := status.FollowerProgress{Broker: f.ID, End: f.End, Lag: -1, Connected: f.Connected, InSync: f.InSync, Since: f.Since}
		if f.End >= 0 {
			fs.Lag = p.leader.isr.End() - f.End
		}
		if fs.Lag > 0 {
			fs.CaughtUp = f.CaughtUp
		}
		s.Followers = append(s.Followers, fs)
	}
	return s
}

// Lag returns how many records the followers of this broker's partitions lack.
// Unlike Status it is cheap enough to be asked every few seconds.
func (m *Manager) Lag() (records int64) {
	for _, p := range m.all() {
		p.mu.Lock()
		if p.leader != nil {
			for _, f := range p.leader.isr.Followers() {
				if f.End >= 0 {
					records += p.leader.isr.End() - f.End
				}
			}
		}
		p.mu.Unlock()
	}
	return records
}

// Topic returns the name of the partition's topic.
func (p *Partition) Topic() string { return p.topic }

// Epochs returns the replica's history of leader epochs, oldest first.
func (p *Partition) Epochs() []storage.EpochStart {
	if p.log == nil {
		return nil
	}
	return p.log.Epochs()
}

// Dirs describes the broker's log directories.
func (m *Manager) Dirs() []status.Dir {
	var dirs []status.Dir
	for _, dir := range m.store.Dirs() {
		described := status.Dir{Path: dir.Path, Total: dir.Usage.Total, Free: dir.Usage.Free, Full: dir.Full}
		if dir.Err != nil {
			described.Problem = dir.Err.Error()
		}
		for _, l := range dir.Logs {
			described.Logs += l.Size()
		}
		dirs = append(dirs, described)
	}
	return dirs
}
