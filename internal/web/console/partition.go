package console

import (
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

type partition struct {
	Topic  string `json:"topic"`
	Index  int32  `json:"index"`
	Leader int32  `json:"leader"`
	// LeaderDown is set if the metadata still names a leader that is down.
	LeaderDown  bool           `json:"leaderDown"`
	LeaderEpoch int32          `json:"leaderEpoch"`
	ISR         []int32        `json:"isr"`
	MinISR      int            `json:"minIsr"`
	Replicas    []replica      `json:"replicas"`
	Visibility  string         `json:"visibility"`
	Events      []status.Event `json:"events"`
}

type replica struct {
	Broker int32 `json:"broker"`
	State  state `json:"state"`
	// Log is nil if the broker did not answer.
	Log       *status.ReplicaLog `json:"log"`
	LastKnown *lastKnown         `json:"lastKnown,omitempty"`
}

const partitionEvents = 20

func (r *request) partition() (any, error) {
	t, err := r.topic()
	if err != nil {
		return nil, err
	}
	id, err := r.partitionOf(t)
	if err != nil {
		return nil, err
	}
	p, wanted := t.Partition(id.Index), map[int32][]status.PartitionID{}
	for _, broker := range p.Replicas {
		wanted[broker] = []status.PartitionID{id}
	}
	logs := r.client.ReplicaLogs(r.Context(), wanted)
	page := partition{
		Topic: t.Name, Index: id.Index, Leader: p.Leader, LeaderEpoch: p.LeaderEpoch,
		LeaderDown: p.Leader >= 0 && r.view.Down(p.Leader), ISR: append([]int32{}, r.view.Live(p.ISR)...), MinISR: r.snapshot.Image.MinISR(t, p),
	}
	var leaderLog *status.ReplicaLog
	for _, broker := range p.Replicas {
		shown := replica{Broker: broker, State: r.stateOf(r.view.Topic(t.Name).Partitions[id.Index], broker)}
		if len(logs[broker]) > 0 {
			shown.Log = &logs[broker][0]
			// Paths take the right to describe the cluster. A failed disk's error can also name another topic.
			shown.Log.Dir, shown.Log.MovingTo = "", ""
			if !r.mayOnTopic(kmsg.ACLOperationRead, t.Name) { // as for DescribeProducers
				shown.Log.Open = nil
			}
			if shown.Log.Problem != "" && r.RequireCluster() != nil {
				shown.Log.Problem = "out of service; the broker's log says why"
			}
		}
		if broker == p.Leader && !page.LeaderDown {
			leaderLog = shown.Log
		}
		page.Replicas = append(page.Replicas, shown)
	}
	for i, shown := range page.Replicas {
		if shown.Log == nil && r.snapshot.Current {
			page.Replicas[i].LastKnown = lastKnownOf(shown.Broker, r.view.Topic(t.Name).Partitions[id.Index], leaderLog, page.Replicas)
		}
	}
	page.Visibility = visibility(leaderLog, len(page.ISR), page.MinISR)
	if r.RequireCluster() == nil {
		events := r.events(func(e status.Event) bool { return e.Topic == t.Name && e.Partition == id.Index })
		page.Events = events[:min(len(events), partitionEvents)]
	}
	return page, nil
}

// visibility says which records consumers cannot see yet, and why.
func visibility(leaderLog *status.ReplicaLog, inSync, minISR int) string {
	if leaderLog == nil {
		return "No leader answers, so nothing can be written or read."
	}
	var text strings.Builder
	switch hidden := leaderLog.End - leaderLog.HighWatermark; {
	case inSync < minISR:
		fmt.Fprintf(&text, "The high watermark is held at %d, because the copies in sync are too few: %d, and it takes %d.", leaderLog.HighWatermark, inSync, minISR)
	case hidden > 0:
		fmt.Fprintf(&text, "Records from offset %d on are not visible yet: %s.", leaderLog.HighWatermark, waitingFor(leaderLog))
	default:
		text.WriteString("Every record is committed: all in-sync copies have it, so consumers can see it.")
	}
	if leaderLog.LastStable < leaderLog.HighWatermark {
		fmt.Fprintf(&text, " With read_committed they stop at offset %d, where a transaction is still open.", leaderLog.LastStable)
		if len(leaderLog.Open) > 0 {
			fmt.Fprintf(&text, " It belongs to producer %d.", leaderLog.Open[0].ProducerID)
		}
	}
	return text.String()
}

func waitingFor(leaderLog *status.ReplicaLog) string {
	var reasons []string
	for _, f := range leaderLog.Followers {
		switch {
		case f.InSync && f.End < 0:
			reasons = append(reasons, fmt.Sprintf("broker %d has not reported to this leader yet", f.Broker))
		case f.InSync && f.End < leaderLog.End:
			reasons = append(reasons, fmt.Sprintf("broker %d counts as in sync, and lacks %d of them", f.Broker, f.Lag))
		}
	}
	if len(reasons) == 0 {
		return "they are on their way to the disk, or to a copy that is about to rejoin"
	}
	return strings.Join(reasons, "; ")
}
