package node

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// readiness says why the node should not be sent clients, and why a rolling restart
// or a drain should not go on to another node: that would take down a second copy.
//
// A partition without a leader is not waited for, so a cluster that starts cold, or
// has lost other nodes, becomes ready.
func (n *Node) readiness() error {
	if n.life.Err() != nil {
		return errors.New("the node is stopping")
	}
	select {
	case <-n.ready:
	default:
		return errors.New("the node has not joined its cluster yet")
	}
	image, cfg := n.Image(), n.opts.Config
	if image.ClusterID == "" && cfg.Migrating {
		return nil // The move cannot be finalized until this controller runs.
	} else if image.ClusterID == "" {
		return errors.New("the cluster has not been founded yet")
	}
	restarted := !n.caughtUp.Load()
	if restarted && n.controller != nil && len(cfg.ZooKeeper.Servers) == 0 {
		if err := voterReadiness(n.controller.Describe()); err != nil {
			return err
		}
	}
	if cfg.Broker {
		if err := brokerReadiness(image, cfg.ID, restarted); err != nil {
			return err
		}
	}
	n.caughtUp.Store(true)
	return nil
}

// unreachableVoters names the controllers that this one needs and cannot reach. They do
// not make it unready, or the loss of one node would take the others out of service.
func (n *Node) unreachableVoters() (notes []string) {
	if n.raft == nil {
		return nil
	}
	for _, m := range n.raft.Describe().Controllers {
		if m.Unreachable != "" {
			notes = append(notes, fmt.Sprintf("controller %d cannot be reached at %s: %s", m.ID, m.Address, m.Unreachable))
		}
	}
	return notes
}

// voterReadiness says why the quorum cannot count on a controller yet.
func voterReadiness(view status.Quorum) error {
	switch {
	case view.Leader == metadata.NoBroker:
		return errors.New("the controller is not in touch with its quorum yet")
	case slices.ContainsFunc(view.Controllers, func(m status.Member) bool { return m.ID == view.Node && (m.Learner || m.End < 0) }):
		// With no end, the member is this node as it was before it lost its disk.
		return errors.New("the controller is still catching up, and cannot vote yet")
	}
	return nil
}

// brokerReadiness says why the partitions cannot count on a broker. If every broker
// has fallen behind somewhere, those that had caught up stay ready, or clients
// would be left with no address of a cluster that works.
func brokerReadiness(image *metadata.Image, id int32, restarted bool) error {
	if !image.Broker(id).Active() {
		return errors.New("the broker is fenced")
	}
	behind := outOfSync(image)
	if behind[id] == 0 {
		return nil
	}
	err := fmt.Errorf("%d of the broker's replicas are not in sync", behind[id])
	for b := range image.Brokers() {
		if restarted || b.Active() && behind[b.ID] == 0 {
			return err
		}
	}
	return nil
}

// outOfSync counts, by broker, the replicas that are missing from the ISR of a
// partition that has a leader. One that a move adds was never there.
func outOfSync(image *metadata.Image) map[int32]int {
	counts := map[int32]int{}
	for t := range image.Topics() {
		for _, p := range t.Partitions() {
			for _, id := range p.Replicas {
				if p.Leader != metadata.NoBroker && !slices.Contains(p.ISR, id) && !slices.Contains(p.Adding, id) {
					counts[id]++
				}
			}
		}
	}
	return counts
}
