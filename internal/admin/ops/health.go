package ops

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tidemark-log/tidemark/internal/admin/doctor"
	"github.com/tidemark-log/tidemark/internal/base/prose"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// Condition is how a partition stands.
type Condition string

// The conditions of a partition.
const (
	Offline         Condition = "offline"       // no leader serves it
	UnderMinISR     Condition = "under-min-isr" // it commits no writes
	UnderReplicated Condition = "under-replicated"
	Moving          Condition = "moving"
	Healthy         Condition = "healthy"
)

// Conditions lists them from the worst.
func Conditions() []Condition {
	return []Condition{Offline, UnderMinISR, UnderReplicated, Moving, Healthy}
}

// PartitionHealth is a partition's condition and, after LoadReplicas, that of its copies.
type PartitionHealth struct {
	PartitionID
	Condition Condition       `json:"condition"`
	Leader    int32           `json:"leader"` // -1 if none serves
	MinISR    int             `json:"minIsr"`
	Replicas  []ReplicaHealth `json:"replicas"`
}

// ReplicaHealth is one copy. Its numbers are -1 where they are not known.
type ReplicaHealth struct {
	Broker int32 `json:"broker"`
	InSync bool  `json:"inSync"`
	Adding bool  `json:"adding"`
	// Offset is the end of its log, and Lag how many records that is behind the leader.
	Offset int64 `json:"offset"`
	Lag    int64 `json:"lag"`
	// OutOfSyncSince goes back no further than the last change of leader.
	OutOfSyncSince time.Time `json:"outOfSyncSince,omitzero"`
	Problem        string    `json:"problem,omitempty"`
}

// Health returns the condition of every partition, the worst first.
func (s *Survey) Health() []*PartitionHealth {
	all := []*PartitionHealth{}
	for _, t := range deref(s.Layout).Topics {
		for _, p := range t.Partitions {
			all = append(all, s.healthOf(t, p))
		}
	}
	order := Conditions()
	slices.SortStableFunc(all, func(a, b *PartitionHealth) int {
		return cmp.Compare(slices.Index(order, a.Condition), slices.Index(order, b.Condition))
	})
	return all
}

func (s *Survey) healthOf(t *Topic, p *Partition) *PartitionHealth {
	h := &PartitionHealth{PartitionID: p.PartitionID, Condition: Healthy, Leader: p.Leader, MinISR: t.Needed(p)}
	inSync := s.inSync(p)
	switch (&doctor.Topic{MinISR: t.MinISR}).Condition(p.facts(), slices.DeleteFunc(slices.Clone(p.Replicas), s.serves)) {
	case doctor.Offline:
		h.Condition, h.Leader = Offline, -1
	case doctor.UnderMinISR:
		h.Condition = UnderMinISR
	case doctor.UnderReplicated:
		h.Condition = UnderReplicated
	case doctor.Whole:
		if p.Moving() {
			h.Condition = Moving
		}
	}
	for _, id := range p.Replicas {
		h.Replicas = append(h.Replicas, ReplicaHealth{Broker: id, InSync: inSync.Has(id), Adding: p.Adding.Has(id), Offset: -1, Lag: -1})
	}
	return h
}

// LoadReplicas asks the brokers of these partitions how their copies stand.
// What no broker tells stays unknown.
func (s *Survey) LoadReplicas(ctx context.Context, partitions []*PartitionHealth) {
	byID := make(map[PartitionID]*PartitionHealth, len(partitions))
	holders := make(map[int32]bool)
	for _, h := range partitions {
		byID[h.PartitionID] = h
		for _, r := range h.Replicas {
			holders[r.Broker] = true
		}
	}
	var mu sync.Mutex
	var wg sync.WaitGroup
	for _, b := range s.Brokers {
		if !holders[b.ID] || !b.State.answers() {
			continue
		}
		wg.Go(func() {
			a, _ := s.ask(ctx, b.Address, status.Request{Replicas: true}, detailTimeout)
			mu.Lock()
			defer mu.Unlock()
			for _, r := range a.Replicas {
				if h := byID[PartitionID{r.Topic, r.Partition}]; h != nil {
					h.hear(b.ID, r)
				}
			}
		})
	}
	wg.Wait()
}

// hear takes in a broker's word on its copy. The leader's word on a follower
// counts above the follower's own, since both offsets are then of one moment.
func (h *PartitionHealth) hear(broker int32, report status.Replica) {
	for i := range h.Replicas {
		r := &h.Replicas[i]
		if r.Broker == broker {
			if r.Problem = report.Problem; r.Offset < 0 && report.Role != status.Offline {
				r.Offset = report.End
			}
			if broker == h.Leader {
				r.Lag = 0
			}
		}
		for _, f := range report.Followers {
			if f.Broker != r.Broker || broker != h.Leader {
				continue
			}
			if f.End >= 0 {
				r.Offset, r.Lag = f.End, f.Lag
			}
			if !f.InSync {
				r.OutOfSyncSince = f.Since
			}
		}
	}
}

// Problems says what is wrong with the nodes, one sentence each.
func (s *Survey) Problems() []string {
	problems := []string{}
	var missing IDs
	for _, c := range s.Controllers {
		if c.Missing && !s.ZooKeeper {
			missing = append(missing, c.ID)
		}
	}
	switch present, voters := s.votes(); {
	case !s.ZooKeeper && voters > 0 && present <= voters/2:
		problems = append(problems, fmt.Sprintf("The controller quorum is lost: %d of %d voters answer, and it takes %d. Missing: %s. Until then no leader can change.",
			present, voters, voters/2+1, missing))
	case s.Controller < 0:
		problems = append(problems, "There is no active controller: check that the controllers run, and that the brokers can reach them.")
	case len(missing) > 0:
		problems = append(problems, fmt.Sprintf("The quorum holds with %d of %d voters. Missing: %s.", present, voters, missing))
	}
	for _, b := range s.Brokers {
		problems = append(problems, s.brokerProblems(b)...)
	}
	if s.NoLayout != nil {
		problems = append(problems, fmt.Sprintf("The topics are not known: %v.", s.NoLayout))
	}
	return problems
}

func (s *Survey) brokerProblems(b *Broker) (problems []string) {
	switch {
	case b.State == Down && b.Replicas == 0 && s.Layout != nil:
		problems = append(problems, fmt.Sprintf("Broker %d is down and holds nothing. If it is gone for good, run `tidemark decommission %d`.", b.ID, b.ID))
	case b.State == Down:
		problems = append(problems, fmt.Sprintf("Broker %d is down.", b.ID))
	case b.State == Silent:
		problems = append(problems, fmt.Sprintf("Broker %d does not answer at %s.", b.ID, b.Address))
	case b.State == Fenced:
		problems = append(problems, fmt.Sprintf("Broker %d runs, but is fenced: it is starting, or cannot reach the controller.", b.ID))
	}
	if b.MissingLogs > 0 {
		problems = append(problems, fmt.Sprintf("Broker %d lacks a log directory that it had, which keeps %s offline. Mount it and restart the broker. "+
			"If it is gone for good, accept the loss with `tidemark leader-election --election-type unclean --all-topic-partitions`.",
			b.ID, prose.Count(b.MissingLogs, "partition")))
	}
	for _, dir := range b.Dirs {
		if dir.Problem != "" {
			problems = append(problems, fmt.Sprintf("Broker %d has lost the directory %s: %s.", b.ID, dir.Path, dir.Problem))
		} else if dir.Full {
			problems = append(problems, fmt.Sprintf("Broker %d has no room left in %s.", b.ID, dir.Path))
		}
	}
	return problems
}
