package console

import (
	"fmt"
	"time"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/admin/doctor"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// health is the doctor's, unless all that it could go by is old or missing.
func (r *request) health() *doctor.Health {
	h := doctor.HealthOf(r.view)
	if r.snapshot.Current {
		return &h
	}
	h.Severity, h.Verdict = doctor.Critical, "No current metadata"
	h.Detail = "This node serves no clients, and cannot tell what the others do. " + doctor.WhoIsSilent(r.view)
	return &h
}

// blind reports whether the node can show the user nothing, for want of metadata.
func (r *request) blind() bool {
	return r.snapshot.Image.ClusterID == "" || !r.snapshot.Current && len(r.view.Topics) == 0 && !r.seesAllTopics()
}

// staleness says why every page may be out of date, or is empty.
func (r *request) staleness() string {
	switch node := r.snapshot.Config.ID; {
	case r.snapshot.Image.ClusterID == "":
		return fmt.Sprintf("Node %d has no metadata %s, so it cannot list brokers, topics or groups. That does not mean that any are gone.", node, r.awaited())
	case r.blind():
		return fmt.Sprintf("Node %d has no current metadata %s. It may lack the ACLs too, and then shows what it last knew only to super users. "+
			"That does not mean that any topic is gone.", node, r.awaited())
	case !r.snapshot.Current:
		return fmt.Sprintf("Node %d has no current metadata %s. This is what it last knew, before it stopped.", node, r.awaited())
	case r.view.Controller < 0 && r.view.MetadataAge > 0:
		return fmt.Sprintf("No controller has answered for %s, so no leader can be replaced. Copies on brokers that do not answer are shown as offline.",
			time.Duration(r.view.MetadataAge)*time.Second)
	case r.view.Controller < 0:
		return "There is no active controller, so no leader can be replaced. Copies on brokers that do not answer are shown as offline."
	}
	return ""
}

// awaited says what a node needs in order to get the metadata.
func (r *request) awaited() string {
	voters, present := r.view.Voters()
	switch lacking := len(voters)/2 + 1 - len(present); {
	case r.view.ZooKeeper:
		return "until it reaches ZooKeeper and a controller"
	case len(voters) == 0 || lacking <= 0 || r.view.MetadataLost():
		return "until it reaches an active controller"
	case lacking == 1:
		return "until one more controller starts"
	default:
		return fmt.Sprintf("until %d more controllers start", lacking)
	}
}

// lastKnown is where a copy that does not answer ends, by what the other copies know.
type lastKnown struct {
	End int64 `json:"end"`
	// Bound is "at most" or "at least" if End is not exact.
	Bound string `json:"bound,omitempty"`
}

// lastKnownOf returns nil if no copy that answered can tell.
func lastKnownOf(broker int32, p *cluster.Partition, leaderLog *status.ReplicaLog, replicas []replica) (known *lastKnown) {
	if leaderLog != nil {
		for _, f := range leaderLog.Followers {
			if f.Broker == broker && f.End >= 0 {
				return &lastKnown{End: f.End}
			}
		}
		if leaderLog.Role == status.Leader && !p.ISR.Has(broker) {
			// It has not fetched from this leader, so it lacks all of this epoch, and will drop whatever it has in its place.
			known = &lastKnown{leaderLog.End, "at most"}
			if n := len(leaderLog.Epochs); n > 0 && leaderLog.Epochs[n-1].Epoch == leaderLog.LeaderEpoch {
				known.End = leaderLog.Epochs[n-1].Start
			}
			return known
		}
	}
	for _, other := range replicas {
		// A member of the ISR had every committed record.
		if log := other.Log; log != nil && log.Role != status.Offline && p.ISR.Has(broker) && (known == nil || log.HighWatermark > known.End) {
			known = &lastKnown{log.HighWatermark, "at least"}
		}
	}
	return known
}
