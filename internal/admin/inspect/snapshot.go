package inspect

import (
	"context"
	"slices"
	"sync"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// Snapshot is a cluster.View taken on a node, and what it was made from. It never changes.
type Snapshot struct {
	View  *cluster.View
	Image *metadata.Image
	// Current is not set while Image is empty, or what the node knew before it last stopped.
	Current bool
	// Config is the node's, with the settings that the metadata makes cluster-wide.
	Config *config.Node
	Quorum status.Quorum
	// Summaries lacks the brokers that are fenced or did not answer.
	Summaries map[int32]status.Summary

	node status.Node // as the image describes the cluster
}

// Snapshot asks every broker and controller. While the metadata stays the same, it
// shares what comes from the image with the previous snapshot, which may be nil.
func (c *Client) Snapshot(ctx context.Context, previous *Snapshot) *Snapshot {
	s, asked := new(Snapshot), c.brokers()
	if !c.Current() { // Those that were fenced then may run by now, as this node does.
		for b := range c.Image().Brokers() {
			asked[b.ID] = b.InternalAddress()
		}
	}
	var wg sync.WaitGroup
	wg.Go(func() { s.Quorum = c.Quorum(ctx) })
	s.Summaries = askEach(ctx, c, asked, apikey.InspectSummary, status.Inspector.Summary, func(int32) status.SummaryRequest { return status.SummaryRequest{} })
	wg.Wait()

	var topics []*cluster.Topic
	s.Current = c.Current()
	if s.Image = c.Image(); previous != nil && previous.Image == s.Image {
		s.Config, s.node, topics = previous.Config, previous.node, previous.View.Topics
	} else {
		// A node that is only a controller does not apply the brokers' settings to its own.
		s.Config = s.Image.Settings(c.Config())
		s.node, topics = s.Image.NodeStatus(s.Config, ""), topicsOf(s.Image, s.Config)
	}
	// Such a node may also lack the credentials to ask brokers. If none answers while
	// a controller is active, that is likelier than that all have failed unfenced.
	if !s.Config.Broker && len(s.Summaries) == 0 && s.Quorum.Leader != metadata.NoBroker {
		asked = nil
	}
	s.View = s.nodesView(asked)
	s.View.Topics = topics
	return s
}

func (s *Snapshot) nodesView(asked addresses) *cluster.View {
	node, answers := s.node, map[int32]status.Node{}
	node.Quorum, node.Brokers = &s.Quorum, slices.Clone(node.Brokers)
	for i, b := range node.Brokers {
		node.Brokers[i].Address = asked[b.ID]
	}
	for id, summary := range s.Summaries {
		own := status.Node{Dirs: summary.Dirs, Bucket: summary.Bucket, WeakWriters: summary.WeakWriters}
		if !summary.Joining {
			own.ClusterID = node.ClusterID
		}
		answers[id] = own
	}
	view := cluster.FromStatus(node, answers)
	for _, b := range view.Brokers {
		own := s.Image.Config(metadata.BrokerResource(b.ID))
		b.Throttled = own[cluster.LeaderRateKey] != "" || own[cluster.FollowerRateKey] != ""
	}
	return view
}

func topicsOf(image *metadata.Image, cfg *config.Node) (topics []*cluster.Topic) {
	for t := range image.Topics() {
		topic := &cluster.Topic{
			Name: t.Name, ID: metadata.FormatID(t.ID), Internal: t.Internal(), Configs: t.Config,
			MinISR: image.TopicMinISR(t), DefaultMinISR: image.DefaultMinISR() == 0 && t.Config["min.insync.replicas"] == "",
			UncleanElection: cfg.Topic(t.Config).UncleanElection,
		}
		for i, p := range t.Partitions() {
			topic.Partitions = append(topic.Partitions, &cluster.Partition{
				PartitionID: cluster.PartitionID{Topic: t.Name, Partition: i}, Leader: p.Leader, Replicas: p.Replicas, ISR: p.ISR,
				Adding: p.Adding, Removing: p.Removing, ELR: p.ELR, LastKnownELR: p.LastKnownELR, Offline: p.Offline,
			})
		}
		topics = append(topics, topic)
	}
	return topics
}
