package replica

import (
	"cmp"
	"slices"
	"time"

	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/storage"
)

// Role is what a replica is doing.
type Role string

// The roles of a replica.
const (
	Leader   Role = "leader"
	Follower Role = "follower"
	// Waiting is a replica with no leader to follow, or with damage to repair.
	Waiting Role = "waiting"
	// Offline is a replica whose log directory has failed.
	Offline Role = "offline"
)

// Status describes one replica. It can be marshalled as JSON.
type Status struct {
	Topic       string   `json:"topic"`
	TopicID     [16]byte `json:"-"`
	Partition   int32    `json:"partition"`
	Role        Role     `json:"role"`
	LeaderEpoch int32    `json:"leaderEpoch"`

	Start         int64 `json:"start"`
	End           int64 `json:"end"`
	Flushed       int64 `json:"flushed"`
	HighWatermark int64 `json:"highWatermark"`
	LastStable    int64 `json:"lastStable"`
	Bytes         int64 `json:"bytes"`

	Dir      string `json:"dir,omitempty"`
	MovingTo string `json:"movingTo,omitempty"`
	// Problem says why the replica is offline, damaged or refusing to follow.
	Problem string `json:"problem,omitempty"`
	// Followers is set on the leader.
	Followers []FollowerStatus `json:"followers,omitempty"`
}

// FollowerStatus is the leader's view of another replica.
type FollowerStatus struct {
	Broker int32 `json:"broker"`
	// End and Lag, which is in records, are -1 until it reports in this epoch.
	End       int64 `json:"end"`
	Lag       int64 `json:"lag"`
	Connected bool  `json:"connected"`
	InSync    bool  `json:"inSync"`
	// Since is when it joined or left the ISR, or else when the epoch began.
	Since time.Time `json:"since"`
	// CaughtUp is when it last had every record, if it lags and that is known.
	CaughtUp time.Time `json:"caughtUp,omitzero"`
}

// Status describes every replica, by topic and partition. It waits for no disk.
func (m *Manager) Status() []Status {
	partitions := m.all()
	all := make([]Status, len(partitions))
	for i, p := range partitions {
		all[i] = p.Status()
	}
	slices.SortFunc(all, func(a, b Status) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
	return all
}

// Status describes the replica.
func (p *Partition) Status() Status {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := Status{Topic: p.topic, TopicID: p.id.TopicID, Partition: p.id.Index, Role: Waiting, LeaderEpoch: p.epoch}
	if p.log != nil {
		s.Start, s.End, s.Flushed = p.log.Start(), p.log.End(), p.log.Flushed()
		s.HighWatermark, s.LastStable = p.log.HighWatermark(), p.log.LastStable()
		s.Bytes, s.Dir = p.log.Size(), p.log.Dir()
	}
	if p.move != nil {
		s.MovingTo = p.move.dir
	}
	switch _, missing := p.state.MissingLog(p.m.id); {
	case p.offline != nil:
		s.Role, s.Problem = Offline, p.offline.Error()
	case missing && p.state.Leader == metadata.NoBroker:
		s.Problem = "its log may be in a log directory that the broker has started without"
	case p.damage != nil:
		s.Problem = "damaged: " + p.damage.Reason
	case p.refused && p.fetcher != nil:
		s.Problem = errWillNotCut.Error()
	}
	if p.fetcher != nil {
		s.Role = Follower
	}
	if p.leader == nil {
		return s
	}
	s.Role = Leader
	for _, f := range p.leader.Followers() {
		fs := FollowerStatus{Broker: f.ID, End: f.End, Lag: -1, Connected: f.Connected, InSync: f.InSync, Since: f.Since}
		if f.End >= 0 {
			fs.Lag = p.leader.End() - f.End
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
			for _, f := range p.leader.Followers() {
				if f.End >= 0 {
					records += p.leader.End() - f.End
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
