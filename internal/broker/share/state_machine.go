package share

import (
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/broker/coordinator"
	"github.com/tidemark-log/tidemark/internal/broker/share/inflight"
)

// stateMachine is the share coordinator for one partition of Topic. All of a group's
// state is on one, so a request that acknowledges many partitions costs one write.
// Requests between brokers can be delayed and repeated, and fences make that harmless.
type stateMachine struct {
	groups  map[string]map[Key]*stored // a stored is replaced, never changed
	deleted func(topic [16]byte) bool
	changes []coordinator.Record
}

func newStateMachine(deleted func([16]byte) bool) *stateMachine {
	return &stateMachine{groups: map[string]map[Key]*stored{}, deleted: deleted}
}

// keyed is a partition with its state.
type keyed struct {
	Key
	State stored
}

func (m *stateMachine) read(group string) []keyed {
	states := make([]keyed, 0, len(m.groups[group]))
	for _, key := range slices.SortedFunc(maps.Keys(m.groups[group]), Key.compare) {
		states = append(states, keyed{key, *m.groups[group][key]})
	}
	return states
}

// changeRequest creates, resets or deletes state, all of it or none.
type changeRequest struct {
	Group   string
	Token   int64
	Changes []change
}

type change struct {
	Key
	// Seen is the state on which the change was decided, and the only one that it applies to.
	Seen   fence
	Delete bool
	Start  int64
}

func (m *stateMachine) change(req changeRequest) error {
	for _, c := range req.Changes {
		var current fence
		if s := m.groups[req.Group][c.Key]; s != nil {
			current = s.fence
		}
		if current != c.Seen {
			return kerr.FencedStateEpoch
		}
	}
	for _, c := range req.Changes {
		var next *stored
		if !c.Delete && !m.deleted(c.Topic) {
			next = &stored{fence: fence{Token: req.Token}, LeaderEpoch: -1, WrittenEpoch: -1, Snapshot: inflight.Snapshot{Start: c.Start}}
			if old := m.groups[req.Group][c.Key]; old != nil {
				next.Totals = old.Totals
			}
		}
		m.store(req.Group, c.Key, next)
	}
	return nil
}

// claimRequest makes a leader the only writer of some partitions' state, and reads it.
// Each attempt has a new token, so no write ever follows a claim that came late.
type claimRequest struct {
	Group  string
	Token  int64
	Claims []claim
}

type claim struct {
	Key
	LeaderEpoch int32
}

type claimed struct {
	Code  int16
	State stored
}

func (m *stateMachine) claim(req claimRequest) []claimed {
	results := make([]claimed, len(req.Claims))
	for i, c := range req.Claims {
		switch old := m.groups[req.Group][c.Key]; {
		case old == nil:
			results[i].Code = kerr.UnknownTopicOrPartition.Code
		case c.LeaderEpoch < old.LeaderEpoch:
			results[i].Code = kerr.FencedLeaderEpoch.Code
		default:
			next := *old
			next.fence, next.LeaderEpoch = fence{Token: req.Token}, c.LeaderEpoch
			m.store(req.Group, c.Key, &next)
			results[i].State = next
		}
	}
	return results
}

// writeRequest stores what has changed. Either way it tells a leader that its claims still hold.
type writeRequest struct {
	Group  string
	Writes []write
}

type write struct {
	Key
	fence
	inflight.Snapshot
}

// write returns an error code for each write.
func (m *stateMachine) write(req writeRequest) []int16 {
	codes := make([]int16, len(req.Writes))
	for i, w := range req.Writes {
		switch old := m.groups[req.Group][w.Key]; {
		case old == nil || old.Token != w.Token:
			codes[i] = kerr.FencedStateEpoch.Code
		case w.Sequence > old.Sequence:
			m.store(req.Group, w.Key, &stored{fence: w.fence, LeaderEpoch: old.LeaderEpoch, WrittenEpoch: old.LeaderEpoch, Snapshot: w.Snapshot})
		}
	}
	return codes
}

// forgetDeleted deletes the state of deleted topics.
func (m *stateMachine) forgetDeleted() {
	for group, states := range m.groups {
		for key := range states {
			if m.deleted(key.Topic) {
				m.store(group, key, nil)
			}
		}
	}
}

func (m *stateMachine) store(group string, key Key, s *stored) {
	m.put(group, key, s)
	record := stateRecord(group, key, s)
	record.Boundary = true
	m.changes = append(m.changes, record)
}

func (m *stateMachine) put(group string, key Key, s *stored) {
	states := m.groups[group]
	switch {
	case s == nil:
		if delete(states, key); len(states) == 0 {
			delete(m.groups, group)
		}
	case states == nil:
		m.groups[group] = map[Key]*stored{key: s}
	default:
		states[key] = s
	}
}

// Changes implements coordinator.Machine.
func (m *stateMachine) Changes() []coordinator.Record {
	changes := m.changes
	m.changes = nil
	return changes
}

// Resume implements coordinator.Machine.
func (m *stateMachine) Resume(time.Time) { m.forgetDeleted() }

// EndTransaction implements coordinator.Machine. The topic has no transactions.
func (*stateMachine) EndTransaction(int64, bool) {}

// Tick implements coordinator.Machine. Nothing in the state is timed.
func (*stateMachine) Tick(time.Time) {}

// Deadline implements coordinator.Machine.
func (*stateMachine) Deadline() time.Time { return time.Time{} }
