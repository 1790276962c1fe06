package api

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

// leaderHints collects, for a Produce or Fetch reply, where the partitions that
// this broker does not lead have gone (KIP-951).
type leaderHints struct {
	call    *call
	brokers []kmsg.FetchResponseBroker
}

// leaderOf returns the leader and its epoch if the error is one that a new leader resolves,
// and otherwise -1 twice.
func (h *leaderHints) leaderOf(at partitionRef, code int16) (leader, epoch int32) {
	if code != kerr.NotLeaderForPartition.Code && code != kerr.FencedLeaderEpoch.Code {
		return metadata.NoBroker, -1
	}
	image := h.call.Image() // the request may have waited through an election
	p := at.topic.in(image).Partition(at.index)
	if p == nil || p.Leader == h.call.config.ID {
		return metadata.NoBroker, -1
	}
	b := image.Broker(p.Leader)
	address, ok := h.call.endpointOf(b)
	if !ok {
		return metadata.NoBroker, -1
	}
	if !slices.ContainsFunc(h.brokers, func(listed kmsg.FetchResponseBroker) bool { return listed.NodeID == b.ID }) {
		h.brokers = append(h.brokers,
			kmsg.FetchResponseBroker{NodeID: b.ID, Host: address.Host, Port: address.Port, Rack: nullable(b.Rack)})
	}
	return p.Leader, p.LeaderEpoch
}
