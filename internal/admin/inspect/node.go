package inspect

import (
	"context"
	"sync"
	"time"

	"github.com/tidemark-log/tidemark/internal/broker/group"
	"github.com/tidemark-log/tidemark/internal/broker/replica"
	"github.com/tidemark-log/tidemark/internal/broker/traffic"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
	"github.com/tidemark-log/tidemark/internal/storage"
)

// Node answers questions about one node.
type Node struct {
	Config   func() *config.Node
	Image    func() *metadata.Image
	Timeline *Timeline

	// These are nil on a node that is only a controller.
	Replicas *replica.Manager
	Store    *storage.Store
	Groups   *group.Service
	Traffic  *traffic.Meter

	mu      sync.Mutex
	samples ring[Sample]
}

// The requests between nodes.
const (
	keyEvents    = apikey.InspectEvents
	keySummary   = apikey.InspectSummary
	keyCopies    = apikey.InspectCopies
	keyGroups    = apikey.InspectGroups
	keyPositions = apikey.InspectPositions
	keyRecords   = apikey.InspectRecords
)

// Routes returns the requests by which other nodes ask this one.
func (n *Node) Routes() []wire.Route {
	routes := []wire.Route{route(keyEvents, "InspectEvents", n, (*Node).events)}
	if n.Replicas == nil {
		return routes
	}
	return append(routes,
		route(keySummary, "InspectSummary", n, (*Node).summary),
		route(keyCopies, "InspectCopies", n, (*Node).copies),
		route(keyGroups, "InspectGroups", n, (*Node).groups),
		route(keyPositions, "InspectPositions", n, (*Node).positions),
		route(keyRecords, "InspectRecords", n, (*Node).records),
	)
}

// question is a method of Node that other nodes may call.
type question[Req, Resp any] func(*Node, context.Context, Req) (Resp, error)

func route[Req, Resp any](key int16, name string, n *Node, answer question[Req, Resp]) wire.Route {
	return wire.JSONRoute(key, name, func(ctx context.Context, _ *wire.Conn, req Req) (Resp, error) { return answer(n, ctx, req) })
}

func (n *Node) events(_ context.Context, after time.Time) ([]Event, error) {
	return n.Timeline.since(after), nil
}

// Summary is what a broker says of itself. Its size does not grow with the cluster.
type Summary struct {
	Dirs        []status.Dir        `json:"dirs"`
	Samples     []Sample            `json:"samples"`
	WeakWriters []status.WeakWriter `json:"weakWriters"`
}

func (n *Node) summary(context.Context, struct{}) (Summary, error) {
	s := Summary{Dirs: n.Replicas.Dirs(), WeakWriters: n.Traffic.WeakWriters(time.Now())}
	n.mu.Lock()
	defer n.mu.Unlock()
	s.Samples = n.samples.list()
	return s, nil
}

// Copy is one replica of a partition.
type Copy struct {
	status.Replica
	// Epochs are its latest leader epochs, oldest first.
	Epochs []Epoch `json:"epochs,omitempty"`
}

// Epoch is a leader epoch and its first offset.
type Epoch struct {
	Epoch int32 `json:"epoch"`
	Start int64 `json:"start"`
}

const shownEpochs = 20

// copies describes those of the partitions that have a replica here.
func (n *Node) copies(_ context.Context, ids []metadata.PartitionID) ([]Copy, error) {
	var copies []Copy
	for _, id := range ids {
		p, err := n.Replicas.Partition(id.TopicID, id.Index)
		if err != nil {
			continue
		}
		c, epochs := Copy{Replica: p.Status()}, p.Epochs()
		for _, e := range epochs[max(0, len(epochs)-shownEpochs):] {
			c.Epochs = append(c.Epochs, Epoch{e.Epoch, e.Start})
		}
		copies = append(copies, c)
	}
	return copies, nil
}
