package metrics

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/base/version"
	"github.com/tidemark-log/tidemark/internal/broker/monitor"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
	"github.com/tidemark-log/tidemark/internal/web"
)

// maxNamed bounds the series of a metric whose labels name topics or groups.
// Those with the highest values are kept.
const maxNamed = 500

func (s *scrape) cluster(node *monitor.Node, controlling bool) {
	image, id := node.Image(), node.Config().ID
	s.gauge("node_info", "Always 1.", 1, "node", strconv.Itoa(int(id)), "cluster", image.ClusterID, "version", version.String())
	s.gauge("active_controller", "1 on the active controller.", oneIf(controlling))

	var active, fenced float64
	for b := range image.Brokers() {
		active, fenced = active+oneIf(!b.Fenced), fenced+oneIf(b.Fenced)
	}
	const brokersHelp = "The cluster's registered brokers."
	s.gauge("cluster_brokers", brokersHelp, active, "state", "active")
	s.gauge("cluster_brokers", brokersHelp, fenced, "state", "fenced")

	var offline, led, underReplicated, underMinISR, moving float64
	for t := range image.Topics() {
		for _, p := range t.Partitions() {
			offline += oneIf(p.Leader == metadata.NoBroker)
			if p.Leader == id {
				led++
				underReplicated += oneIf(len(p.ISR) < len(p.Replicas)-len(p.Adding))
				underMinISR += oneIf(len(p.ISR) < image.MinISR(t, p))
				moving += oneIf(p.Moving())
			}
		}
	}
	s.gauge("cluster_partitions", "The cluster's partitions.", float64(image.NumPartitions()))
	s.gauge("cluster_offline_partitions", "The cluster's partitions that have no leader.", offline)
	s.gauge("replicas", "Replicas assigned to this node.", float64(image.NumReplicas(id)))
	s.gauge("leaders", "Partitions that this node leads.", led)
	s.gauge("under_replicated_partitions", "Partitions led here that have a copy out of sync.", underReplicated)
	s.gauge("under_min_isr_partitions", "Partitions led here that have too few copies in sync to commit.", underMinISR)
	s.gauge("moving_partitions", "Partitions led here that are being reassigned.", moving)
}

func (s *scrape) events(timeline *monitor.Timeline) {
	const isrHelp, electionsHelp = "Replicas that this node took out of an ISR, or into one.", "Leaders that this node elected as controller."
	s.counter("isr_changes_total", isrHelp, timeline.Count(event.ISRShrink), "change", "shrink")
	s.counter("isr_changes_total", isrHelp, timeline.Count(event.ISRExpand), "change", "expand")
	s.counter("elections_total", electionsHelp, timeline.Count(event.Election), "kind", "clean")
	s.counter("elections_total", electionsHelp, timeline.Count(event.UncleanElection), "kind", "unclean")
	for _, kind := range []event.Kind{event.PossibleLoss, event.Damage, event.Repair, event.Truncation} {
		s.counter("log_events_total", "Things that befell logs. The node's own log explains each.", timeline.Count(kind), "kind", string(kind))
	}
}

func (s *scrape) traffic(node *monitor.Node) {
	s.counter("produced_bytes_total", "Bytes of batches that clients wrote.", node.Traffic.BytesIn.Load())
	s.counter("produced_records_total", "Records that clients wrote.", node.Traffic.RecordsIn.Load())
	s.counter("fetched_bytes_total", "Bytes of batches that clients read.", node.Traffic.BytesOut.Load())
}

func (s *scrape) disks(node *monitor.Node) {
	for _, dir := range node.Replicas.Dirs() {
		s.gauge("disk_offline", "1 if the log directory has failed.", oneIf(dir.Problem != ""), "dir", dir.Path)
		s.gauge("disk_size_bytes", "Size of the disk under the log directory.", float64(dir.Total), "dir", dir.Path)
		s.gauge("disk_free_bytes", "Room left on the disk under the log directory.", float64(dir.Free), "dir", dir.Path)
		s.gauge("log_size_bytes", "Size of the logs in the directory.", float64(dir.Logs), "dir", dir.Path)
	}
}

// pair is the two label values of a series.
type pair [2]string

// highest returns the keys of the greatest values.
func highest(values map[pair]float64) []pair {
	keys := slices.SortedFunc(maps.Keys(values), func(a, b pair) int {
		return cmp.Or(cmp.Compare(values[b], values[a]), slices.Compare(a[:], b[:]))
	})
	return keys[:min(len(keys), maxNamed)]
}

func (s *scrape) replicas(node *monitor.Node, viewer *web.Request) {
	lags, worst := map[pair]float64{}, int64(0)
	for _, r := range node.Replicas.Status() {
		for _, f := range r.Followers {
			if worst = max(worst, f.Lag); f.Lag > 0 && viewer.SeesTopic(r.Topic) {
				lags[pair{r.Topic, strconv.Itoa(int(f.Broker))}] += float64(f.Lag)
			}
		}
	}
	s.gauge("replica_lag_max_records", "The most records that a follower lacks of one partition led here.", float64(worst))
	for _, key := range highest(lags) {
		s.gauge("replica_lag_records", "Records that a follower lacks of a topic's partitions led here. Absent if none.",
			lags[key], "topic", key[0], "follower", key[1])
	}
}

func (s *scrape) consumers(groups []status.Group, viewer *web.Request) {
	records, seconds := map[pair]float64{}, map[pair]float64{}
	for _, g := range groups {
		for _, c := range g.Commits {
			if c.Lag >= 0 && viewer.SeesGroup(g.ID) && viewer.SeesTopic(c.Topic) {
				key := pair{labelValue(g.ID), c.Topic}
				records[key], seconds[key] = records[key]+float64(c.Lag), max(seconds[key], c.Seconds)
			}
		}
	}
	for _, key := range highest(records) {
		s.gauge("consumer_lag_records", "Records of a topic beyond the offsets of a group that is coordinated here.",
			records[key], "group", key[0], "topic", key[1])
		s.gauge("consumer_lag_seconds", "Age of the oldest of those records.", seconds[key], "group", key[0], "topic", key[1])
	}
}
