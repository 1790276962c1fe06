package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// Condition is the state of a partition's replication.
type Condition string

// The conditions of a partition.
const (
	Offline         Condition = "offline"       // no live leader
	UnderMinISR     Condition = "under-min-isr" // it commits no writes
	UnderReplicated Condition = "under-replicated"
	Moving          Condition = "moving" // fully replicated, and being reassigned
	Healthy         Condition = "healthy"
)

// Conditions lists them from the worst.
func Conditions() []Condition {
	return []Condition{Offline, UnderMinISR, UnderReplicated, Moving, Healthy}
}

// Compare orders the worse condition first.
func (c Condition) Compare(d Condition) int {
	return cmp.Compare(slices.Index(Conditions(), c), slices.Index(Conditions(), d))
}

// Condition returns that of one of t's partitions. Replicas on brokers that are down do not count.
func (v *View) Condition(t *Topic, p *Partition) Condition {
	switch {
	case v.Down(p.Leader):
		return Offline
	case v.inSync(p, nil) < t.RequiredISR(p):
		return UnderMinISR
	case v.inSync(p, p.Adding) < p.Factor():
		return UnderReplicated
	case p.Moving():
		return Moving
	}
	return Healthy
}

// inSync counts the live members of the ISR, except those given.
func (v *View) inSync(p *Partition, except IDs) (n int) {
	for _, id := range p.ISR {
		if !v.Down(id) && !except.Has(id) {
			n++
		}
	}
	return n
}

// PartitionHealth is a partition's condition and that of its replicas.
type PartitionHealth struct {
	PartitionID
	Condition Condition       `json:"condition"`
	Leader    int32           `json:"leader"` // -1 if none serves
	MinISR    int             `json:"minIsr"`
	Replicas  []ReplicaHealth `json:"replicas"`
}

// ReplicaHealth is one replica. Its numbers are -1 where they are not known.
type ReplicaHealth struct {
	Broker int32 `json:"broker"`
	InSync bool  `json:"inSync"`
	Adding bool  `json:"adding"`
	// Offset is the end of its log, and Lag how many records that is behind the leader.
	Offset int64 `json:"offset"`
	Lag    int64 `json:"lag"`
	Bytes  int64 `json:"bytes"`
	// OutOfSyncSince goes back no further than the last change of leader.
	OutOfSyncSince time.Time `json:"outOfSyncSince,omitzero"`
	Problem        string    `json:"problem,omitempty"`
}

// Health returns the condition of every partition, the worst first. The replicas'
// offsets are unknown until AddReport.
func (v *View) Health() []*PartitionHealth {
	all := []*PartitionHealth{}
	for t, p := range v.Partitions() {
		h := &PartitionHealth{PartitionID: p.PartitionID, Condition: v.Condition(t, p), Leader: p.Leader, MinISR: t.RequiredISR(p)}
		if h.Condition == Offline {
			h.Leader = -1
		}
		for _, id := range p.Replicas {
			h.Replicas = append(h.Replicas, ReplicaHealth{Broker: id, InSync: p.ISR.Has(id) && !v.Down(id), Adding: p.Adding.Has(id), Offset: -1, Lag: -1, Bytes: -1})
		}
		all = append(all, h)
	}
	slices.SortStableFunc(all, func(a, b *PartitionHealth) int { return a.Condition.Compare(b.Condition) })
	return all
}

// AddReport adds what a broker says of its replica. The leader's offset for a follower
// wins over the follower's own, because it is of the same moment as the leader's.
func (h *PartitionHealth) AddReport(broker int32, report status.Replica) {
	for i := range h.Replicas {
		r := &h.Replicas[i]
		if r.Broker == broker {
			if r.Problem = report.Problem; r.Offset < 0 && report.Role != status.Offline {
				r.Offset = report.End
			}
			if report.Role != status.Offline {
				r.Bytes = report.Bytes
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
func (v *View) Problems() []string {
	problems := v.quorumProblems()
	for _, b := range v.Brokers {
		problems = append(problems, v.brokerProblems(b)...)
	}
	if v.TopicsErr != nil {
		problems = append(problems, fmt.Sprintf("The topics are not known: %v.", v.TopicsErr))
	}
	return problems
}

func (v *View) quorumProblems() []string {
	problems := []string{}
	var missing IDs
	for _, c := range v.Controllers {
		if c.Missing && !v.ZooKeeper {
			missing = append(missing, c.ID)
		}
	}
	empty := v.EmptyControllers()
	switch voters, present := v.Voters(); {
	case v.MetadataLost():
		problems = append(problems, fmt.Sprintf("The controller quorum is lost: %d of %d voters run without their metadata logs (%s), and cannot vote. "+
			"Mount their volumes and restart them, or run `tidemark controllers recover`. Until then no leader can change.", len(empty), len(voters), empty))
	case len(voters) > 0 && len(voters.Without(missing...)) <= len(voters)/2:
		problems = append(problems, fmt.Sprintf("The controller quorum is lost: %d of %d voters answer, and it takes %d. Missing: %s. Until then no leader can change.",
			len(voters.Without(missing...)), len(voters), len(voters)/2+1, missing))
	case v.Controller < 0 && len(missing) > 0 && len(empty) > 0:
		problems = append(problems, fmt.Sprintf("There is no active controller until the missing ones run: %s.", missing))
	case v.Controller < 0:
		problems = append(problems, "There is no active controller: check that the controllers run, and that the brokers can reach them.")
	case len(missing) > 0:
		problems = append(problems, fmt.Sprintf("The quorum holds with %d of %d voters. Missing: %s.", len(present), len(voters), missing))
	}
	if len(empty) > 0 && v.Level > 0 && !v.MetadataLost() {
		problems = append(problems, fmt.Sprintf("Controllers that have no metadata log cannot vote until they have copied it from the active one: %s.", empty))
	}
	if v.MetadataAge > 0 {
		problems = append(problems, fmt.Sprintf("Leaders and in-sync replicas are shown as of %s ago, when a controller last answered.", time.Duration(v.MetadataAge)*time.Second))
	}
	return problems
}

func (v *View) brokerProblems(b *Broker) (problems []string) {
	switch {
	case b.State == Stopped && b.Replicas == 0 && v.TopicsErr == nil:
		problems = append(problems, fmt.Sprintf("Broker %d is down and holds nothing. If it is gone for good, run `tidemark decommission %d`.", b.ID, b.ID))
	case b.State == Stopped:
		problems = append(problems, fmt.Sprintf("Broker %d is down.", b.ID))
	case b.State == Silent:
		problems = append(problems, fmt.Sprintf("Broker %d does not answer at %s.", b.ID, b.Address))
	case b.State == Joining:
		problems = append(problems, fmt.Sprintf("Broker %d runs, but has restarted and not joined the cluster since. It serves nothing, and its logs may be gone.", b.ID))
	case b.State == Fenced:
		problems = append(problems, fmt.Sprintf("Broker %d runs, but is fenced: it is starting, or cannot reach the controller.", b.ID))
	}
	if b.MissingLogs > 0 {
		problems = append(problems, fmt.Sprintf("Broker %d lacks a log directory that it had, which keeps %s offline. Mount it and restart the broker. "+
			"If it is gone for good, accept the loss with `tidemark leader-election --election-type unclean --all-topic-partitions`.",
			b.ID, english.Plural(b.MissingLogs, "partition", "")))
	}
	if problem := b.BucketProblem(); problem != "" {
		problems = append(problems, problem)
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
