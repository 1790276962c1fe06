package api

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/broker/replica"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
	"github.com/tidemark-log/tidemark/internal/storage"
)

func (c *call) listOffsets(req *kmsg.ListOffsetsRequest) kmsg.Response {
	times, began := map[partitionRef]int{}, time.Now()
	for _, t := range req.Topics {
		for _, asked := range t.Partitions {
			times[partitionRef{named(t.Topic), asked.Partition}]++
		}
	}
	resp := kmsg.NewPtrListOffsetsResponse()
	for _, t := range req.Topics {
		topic := kmsg.ListOffsetsResponseTopic{Topic: t.Topic}
		for _, asked := range t.Partitions {
			at := partitionRef{named(t.Topic), asked.Partition}
			answer := kmsg.NewListOffsetsResponseTopicPartition()
			answer.Partition = asked.Partition
			if times[at] == 0 {
				continue // A repeated partition is refused once.
			} else if times[at] > 1 {
				answer.ErrorCode, times[at] = kerr.InvalidRequest.Code, 0
			} else if found, err := c.findOffset(req, at, asked, began); err != nil {
				answer.ErrorCode = errcode.Of(err)
			} else {
				answer.Offset, answer.Timestamp, answer.LeaderEpoch = found.Offset, found.Timestamp, found.Epoch
			}
			topic.Partitions = append(topic.Partitions, answer)
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

func (c *call) findOffset(req *kmsg.ListOffsetsRequest, at partitionRef, asked kmsg.ListOffsetsRequestTopicPartition, began time.Time) (storage.Found, error) {
	nothing := storage.Found{Offset: -1, Timestamp: -1, Epoch: -1}
	var p *replica.Partition
	var err error
	if t := at.topic.in(c.image); req.ReplicaID >= 0 && t.Partition(at.index) != nil && c.fromBroker() {
		// A group coordinator asks where logs start, and nodes need no right on topics.
		p, err = c.Replicas.Partition(t.ID, at.index)
	} else {
		_, p, err = c.partition(at, kmsg.ACLOperationDescribe)
	}
	if !knownTimestamp(asked.Timestamp, req.Version) && !errors.Is(err, kerr.TopicAuthorizationFailed) {
		err = kerr.UnsupportedVersion
	}
	if err != nil {
		return nothing, err
	}
	timeout := c.config.Remote.ListOffsetsTimeout
	if req.Version >= 10 && req.TimeoutMillis > 0 {
		timeout = c.timeout(req.TimeoutMillis)
	}
	found, err := p.ListOffsetWithin(asked.Timestamp, asked.CurrentLeaderEpoch, req.IsolationLevel == 1, began, timeout)
	if errors.Is(err, kerr.OffsetNotAvailable) && req.Version < 5 {
		err = kerr.LeaderNotAvailable
	}
	return found, err
}

// knownTimestamp reports whether a timestamp has a meaning in that version.
func knownTimestamp(timestamp int64, version int16) bool {
	switch timestamp {
	case replica.MaxTimestamp:
		return version >= 7
	case replica.EarliestLocal:
		return version >= 8
	case replica.LatestTiered:
		return version >= 9
	case replica.EarliestPendingUpload:
		return version >= 11
	default:
		return timestamp >= replica.Earliest
	}
}
