package console

import (
	"fmt"
	"strings"

	"github.com/tidemark-log/tidemark/internal/admin/inspect"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

type partition struct {
	Topic       string          `json:"topic"`
	Index       int32           `json:"index"`
	Leader      int32           `json:"leader"`
	LeaderEpoch int32           `json:"leaderEpoch"`
	ISR         []int32         `json:"isr"`
	MinISR      int             `json:"minIsr"`
	Replicas    []replica       `json:"replicas"`
	Visibility  string          `json:"visibility"`
	Events      []inspect.Event `json:"events"`
}

type replica struct {
	Broker int32 `json:"broker"`
	State  state `json:"state"`
	// Log is nil if the broker did not answer.
	Log *inspect.Copy `json:"log"`
}

const partitionEvents = 20

func (v *visit) partition() (any, error) {
	t, err := v.topic()
	if err != nil {
		return nil, err
	}
	id, err := v.partitionOf(t)
	if err != nil {
		return nil, err
	}
	p, wanted := t.Partition(id.Index), map[int32][]metadata.PartitionID{}
	for _, broker := range p.Replicas {
		wanted[broker] = []metadata.PartitionID{id}
	}
	copies := v.node.Cluster.Copies(v.r.Context(), wanted)
	page := partition{
		Topic: t.Name, Index: id.Index, Leader: p.Leader, LeaderEpoch: p.LeaderEpoch,
		ISR: append([]int32{}, p.ISR...), MinISR: v.survey.Image.MinISR(t, p),
	}
	var leading *inspect.Copy
	for _, broker := range p.Replicas {
		r := replica{Broker: broker, State: stateOf(p, broker, v.facts.Down())}
		if len(copies[broker]) > 0 {
			r.Log = &copies[broker][0]
			// Paths take the right to describe the cluster. A failed disk's error can also name another topic.
			r.Log.Dir, r.Log.MovingTo = "", ""
			if r.Log.Problem != "" && v.requireCluster() != nil {
				r.Log.Problem = "out of service; the broker's log says why"
			}
		}
		if broker == p.Leader {
			leading = r.Log
		}
		page.Replicas = append(page.Replicas, r)
	}
	page.Visibility = visibility(leading, len(p.ISR), page.MinISR)
	if v.requireCluster() == nil {
		events := v.events(func(e inspect.Event) bool { return e.Topic == t.Name && e.Partition == id.Index })
		page.Events = events[:min(len(events), partitionEvents)]
	}
	return page, nil
}

// visibility says which records consumers cannot see yet, and why.
func visibility(leading *inspect.Copy, inSync, minISR int) string {
	if leading == nil {
		return "No leader answers, so nothing can be written or read."
	}
	var text strings.Builder
	switch hidden := leading.End - leading.HighWatermark; {
	case inSync < minISR:
		fmt.Fprintf(&text, "The high watermark is held at %d, because the copies in sync are too few: %d, and it takes %d.", leading.HighWatermark, inSync, minISR)
	case hidden > 0:
		fmt.Fprintf(&text, "Records from offset %d on are not visible yet: %s.", leading.HighWatermark, awaited(leading))
	default:
		text.WriteString("Every record is committed: all in-sync copies have it, so consumers can see it.")
	}
	if leading.LastStable < leading.HighWatermark {
		fmt.Fprintf(&text, " With read_committed they stop at offset %d, where a transaction is still open.", leading.LastStable)
	}
	return text.String()
}

func awaited(leading *inspect.Copy) string {
	var reasons []string
	for _, f := range leading.Followers {
		switch {
		case f.InSync && f.End < 0:
			reasons = append(reasons, fmt.Sprintf("broker %d has not reported to this leader yet", f.Broker))
		case f.InSync && f.End < leading.End:
			reasons = append(reasons, fmt.Sprintf("broker %d counts as in sync, and lacks %d of them", f.Broker, f.Lag))
		}
	}
	if len(reasons) == 0 {
		return "they are on their way to the disk, or to a copy that is about to rejoin"
	}
	return strings.Join(reasons, "; ")
}
