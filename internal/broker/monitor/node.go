// Package monitor keeps a node's recent events and traffic samples, and serves the
// Inspect requests from them and from the node's replicas and groups.
//
// The timeline and the samples each have a private lock, which is never held across I/O.
package monitor

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/ring"
	"github.com/tidemark-log/tidemark/internal/broker/group"
	"github.com/tidemark-log/tidemark/internal/broker/replica"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// Node implements status.Inspector.
type Node struct {
	Config   func() *config.Node
	Image    func() *metadata.Image
	Timeline *Timeline
	// Copied returns the events that the node's console has gathered from all nodes since a time.
	Copied func(after time.Time) status.CopiedEvents

	// These are nil on a node that is only a controller.
	Replicas    *replica.Manager
	Coordinator *group.Service
	Traffic     *Traffic
	Bucket      func() *status.Bucket

	timestamps timestampCache

	mu      sync.Mutex
	samples ring.Ring[status.Sample]
	topics  topicTotals
}

// Routes returns the Inspect requests that this node serves.
func (n *Node) Routes() []wire.Route {
	routes := []wire.Route{route(apikey.InspectEvents, "InspectEvents", n.firstEvents)}
	if n.Replicas == nil {
		return routes
	}
	return append(routes,
		route(apikey.InspectSummary, "InspectSummary", n.Summary),
		route(apikey.InspectCopies, "InspectCopies", n.ReplicaLogs),
		route(apikey.InspectGroups, "InspectGroups", n.Groups),
		route(apikey.InspectPositions, "InspectPositions", n.Lags),
		wire.Route{Key: apikey.InspectRecords, Name: "InspectRecords", Handler: n.serveBatches},
	)
}

func route[Req, Resp any](key int16, name string, serve func(context.Context, Req) (Resp, error)) wire.Route {
	return wire.JSONRoute(key, name, func(ctx context.Context, _ *wire.Conn, req Req) (Resp, error) { return serve(ctx, req) })
}

// Events implements status.Inspector.
func (n *Node) Events(_ context.Context, after time.Time) ([]status.Event, error) {
	return n.Timeline.since(after), nil
}

func (n *Node) firstEvents(_ context.Context, after time.Time) ([]status.Event, error) {
	events := n.Timeline.since(after)
	return events[:min(len(events), status.EventsPerReply)], nil
}

// Summary implements status.Inspector.
func (n *Node) Summary(_ context.Context, req status.SummaryRequest) (status.Summary, error) {
	if req.CopiedAfter != nil {
		return status.Summary{Copied: n.Copied(*req.CopiedAfter)}, nil
	}
	s := status.Summary{Joining: n.Image().ClusterID == "", Dirs: n.Replicas.Dirs(), Bucket: n.Bucket(), WeakWriters: n.Traffic.WeakWriters(time.Now())}
	if req.Loads {
		s.Loads = slices.DeleteFunc(n.Replicas.Loads(), func(l status.Load) bool {
			return len(req.Topics) > 0 && !slices.Contains(req.Topics, l.Topic)
		})
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	s.Samples = n.samples.List()
	return s, nil
}

const shownEpochs = 20

// ReplicaLogs implements status.Inspector.
func (n *Node) ReplicaLogs(ctx context.Context, ids []status.PartitionID) ([]status.ReplicaLog, error) {
	var logs []status.ReplicaLog
	for _, id := range ids {
		p, err := n.Replicas.Partition(id.TopicID, id.Index)
		if err != nil {
			continue
		}
		c, epochs := status.ReplicaLog{Replica: p.Status()}, p.Epochs()
		for _, e := range epochs[max(0, len(epochs)-shownEpochs):] {
			c.Epochs = append(c.Epochs, status.EpochStart{Epoch: e.Epoch, Start: e.Start})
		}
		if c.LastStable < c.HighWatermark {
			c.Open = openTransactions(ctx, p)
		}
		logs = append(logs, c)
	}
	return logs, nil
}
