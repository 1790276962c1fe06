package sim

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/tidemark-log/tidemark/internal/config"
)

const (
	rounds      = 3
	roundLength = 40 * time.Second
	// recoveryLimit is how long a cluster without faults may take to be whole.
	recoveryLimit = 2 * time.Minute
	scrubInterval = 15 * time.Second
	factor        = 3
	metadataDir   = "/metadata"
	// never is Kafka's own value for flush.messages.
	never = "9223372036854775807"
)

// plan is the cluster and the settings that a run uses.
type plan struct {
	seed        uint64
	controllers []int32
	brokers     []int32
	logDirs     []string
	// metadataApart keeps the controllers' logs out of the log directories.
	metadataApart bool
	// stated has the factor, min ISR and flushing spelt out, as in a file tuned for Kafka.
	stated bool
	// flush syncs every record, as by default. Any number of nodes may then lose power.
	flush bool
	// latency is the most that a healthy link, or a healthy sync, takes.
	latency time.Duration

	// fetchBytes is small in some runs, so that a follower needs time to catch up.
	fetchBytes int
	// classic says of each member of the group whether it speaks that protocol.
	classic []bool
	// bank adds transactions to the workload, in a topic that may be compacted.
	bank, compactBank bool
	// queue adds share consumers.
	queue bool
	// balance has the cluster move replicas by itself, and soon.
	balance bool

	acks int16
	// settings override those of every node. An empty value leaves a key out.
	settings map[string]string
}

// newPlan draws a cluster. Three in four run on the default settings.
func newPlan(seed uint64) plan {
	rng := rand.New(rand.NewPCG(seed, 0))
	stated := rng.IntN(4) == 0
	return plan{
		seed: seed, controllers: []int32{1, 2, 3}, acks: -1,
		brokers: pick(rng, [][]int32{{1, 2, 3}, {1, 2, 3}, {1, 2, 3, 4}, {1, 2, 3, 4, 5}, {4, 5, 6}}),
		logDirs: pick(rng, [][]string{{"/a"}, {"/a"}, {"/a", "/b"}}),
		stated:  stated, flush: !stated || rng.IntN(4) == 0,
		metadataApart: rng.IntN(2) == 0,
		latency:       pick(rng, []time.Duration{time.Millisecond, 4 * time.Millisecond, 20 * time.Millisecond}),

		fetchBytes: pick(rng, []int{512, 1 << 20}),
		classic:    pick(rng, [][]bool{{true, true}, {false, false}, {true, false}}),
		bank:       seed%2 == 0, compactBank: seed%4 == 0,
		queue:   seed%4 == 1 || seed%4 == 2,
		balance: seed%3 == 0,
	}
}

func (p plan) String() string {
	return fmt.Sprintf("seed %d: controllers %v, brokers %v, log dirs %v, metadata apart %t, stated %t, flush %t, latency up to %v, classic members %v, bank %t, queue %t, balance %t",
		p.seed, p.controllers, p.brokers, p.logDirs, p.metadataApart, p.stated, p.flush, p.latency, p.classic, p.bank, p.queue, p.balance)
}

// dirs returns every directory in which a node may keep data.
func (p plan) dirs() []string {
	if p.metadataApart {
		return append(slices.Clip(p.logDirs), metadataDir)
	}
	return p.logDirs
}

func hostOf(id int32) string   { return fmt.Sprint("n", id) }
func brokerAt(id int32) string { return hostOf(id) + ":9092" }

// properties returns a node's settings. Sizes and housekeeping intervals are
// small, so that a few minutes see segments roll, logs compact and snapshots
// taken. The timers that detect failures keep their defaults.
func (p plan) properties(id int32, broker, controller bool) map[string]string {
	var layout config.Layout
	for _, v := range p.controllers {
		layout.Nodes = append(layout.Nodes, config.Placement{ID: v, Controller: hostOf(v) + ":9093"})
	}
	own := config.Placement{ID: id, LogDirs: strings.Join(p.logDirs, ",")}
	if broker {
		own.Broker = brokerAt(id)
	}
	if controller {
		own.Controller = hostOf(id) + ":9093"
	}
	properties := layout.Settings(own)
	maps.Copy(properties, map[string]string{
		"auto.create.topics.enable":         "false",
		"replica.fetch.max.bytes":           fmt.Sprint(p.fetchBytes),
		"group.initial.rebalance.delay.ms":  "100",
		"group.consumer.session.timeout.ms": fmt.Sprint(groupSession.Milliseconds()),

		"group.share.min.record.lock.duration.ms": "1000",
		"group.share.record.lock.duration.ms":     fmt.Sprint(lockDuration.Milliseconds()),

		"metadata.log.max.record.bytes.between.snapshots": "8192",
		"leader.imbalance.check.interval.seconds":         "30",
		"log.cleaner.backoff.ms":                          "3000",
		"log.cleaner.dedupe.buffer.size":                  "1048576",
		"log.retention.check.interval.ms":                 "10000",
		"tidemark.scrub.interval.ms":                      fmt.Sprint(scrubInterval.Milliseconds()),
	})
	if p.balance {
		// A fault then often lasts long enough for a broker to count as dead.
		properties["tidemark.auto.replica.rebalance.enable"], properties["leader.imbalance.check.interval.seconds"] = "true", "8"
	}
	if p.metadataApart {
		properties["metadata.log.dir"] = metadataDir
	}
	if p.stated {
		properties["min.insync.replicas"], properties["log.flush.interval.messages"] = "2", "1"
	}
	if !p.flush {
		properties["log.flush.interval.messages"] = never
	}
	maps.Copy(properties, p.settings)
	maps.DeleteFunc(properties, func(_, value string) bool { return value == "" })
	return properties
}

func pick[T any](rng *rand.Rand, from []T) T { return from[rng.IntN(len(from))] }

func shuffled[T any](rng *rand.Rand, items []T) []T {
	items = slices.Clone(items)
	rng.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	return items
}

// upTo returns a duration below limit, short ones being as likely as long ones
// on a logarithmic scale of three orders of magnitude.
func upTo(rng *rand.Rand, limit time.Duration) time.Duration {
	return time.Duration(rng.Int64N(int64(limit>>rng.IntN(10)) + 1))
}

func between(rng *rand.Rand, low, high time.Duration) time.Duration {
	return low + time.Duration(rng.Int64N(int64(high-low)))
}
