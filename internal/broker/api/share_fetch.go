package api

import (
	"context"
	"errors"
	"math"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/internal/broker/share"
	"github.com/tidemark-log/tidemark/internal/broker/share/inflight"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

const (
	maxShareMemberID = 36
	recordLimitMode  = 1
)

// shareFetch acknowledges a share consumer's records, and acquires more. It answers as
// soon as there are any, whatever MinBytes says: they would be locked while it waited.
func (c *call) shareFetch(req *kmsg.ShareFetchRequest) {
	asked, err := c.shareRequest(req.GroupID, req.MemberID, req.ShareSessionEpoch)
	if err == nil {
		err = c.addShareFetch(asked, req)
	}
	var results []*share.Result
	if err == nil {
		results, err = c.Shares.Serve(asked)
	}
	if err == nil {
		c.sendShareFetched(asked.Group, results)
		return
	}
	if errors.Is(err, kerr.ShareSessionLimitReached) {
		_ = wait.Sleep(asked.OnWait(), asked.MaxWait) // Clients ask again at once.
	}
	resp := kmsg.NewPtrShareFetchResponse()
	resp.ErrorCode, resp.ErrorMessage = errcode.Fields(err)
	c.reply(resp)
}

func (c *call) addShareFetch(asked *share.Request, req *kmsg.ShareFetchRequest) error {
	switch {
	case req.IsRenewAck && (req.MaxBytes != 0 || req.MinBytes != 0 || req.MaxRecords != 0 || req.MaxWaitMillis != 0):
		return errcode.New(kerr.InvalidRequest, "With IsRenewAck, MaxBytes, MinBytes, MaxRecords and MaxWaitMs must be 0.")
	case req.ShareAcquireMode != 0 && req.ShareAcquireMode != recordLimitMode:
		return errcode.New(kerr.InvalidRequest, "There is no acquire mode %d.", req.ShareAcquireMode)
	}
	asked.Fetch, asked.Budget = true, share.Budget{
		Records: int(req.MaxRecords), Exact: req.ShareAcquireMode == recordLimitMode,
		Bytes: max(0, min(int(req.MaxBytes), c.config.Network.FetchMaxBytes, c.fetchAllowance())),
	}
	if req.MaxWaitMillis > 0 {
		asked.MaxWait = c.timeout(req.MaxWaitMillis)
	}
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			if len(p.AcknowledgementBatches) > 0 && req.ShareSessionEpoch == share.OpenEpoch {
				return errcode.New(kerr.InvalidRequest, "A request that opens a share session cannot acknowledge records.")
			}
			acks := make([]inflight.Ack, len(p.AcknowledgementBatches))
			for i, b := range p.AcknowledgementBatches {
				acks[i] = inflight.Ack{First: b.FirstOffset, Last: b.LastOffset, Types: b.AcknowledgeTypes}
			}
			asked.Partitions = append(asked.Partitions, sharePartition(t.TopicID, p.Partition, acks, req.IsRenewAck))
		}
	}
	for _, t := range req.ForgottenTopicsData {
		for _, index := range t.Partitions {
			asked.Forgotten = append(asked.Forgotten, share.Key{Topic: t.TopicID, Partition: index})
		}
	}
	return nil
}

func (c *call) shareAcknowledge(req *kmsg.ShareAcknowledgeRequest) kmsg.Response {
	resp := kmsg.NewPtrShareAcknowledgeResponse()
	results, err := c.acknowledgeShares(req)
	if err != nil {
		resp.ErrorCode, resp.ErrorMessage = errcode.Fields(err)
		return resp
	}
	resp.AcquisitionLockTimeoutMillis = c.lockMillis(*req.GroupID)
	hints := leaderHints{call: c}
	for _, r := range results {
		if len(resp.Topics) == 0 || resp.Topics[len(resp.Topics)-1].TopicID != r.Topic {
			resp.Topics = append(resp.Topics, kmsg.ShareAcknowledgeResponseTopic{TopicID: r.Topic})
		}
		p := kmsg.ShareAcknowledgeResponseTopicPartition{Partition: r.Partition}
		p.ErrorCode, p.ErrorMessage = errcode.Fields(r.AckErr)
		p.CurrentLeader.LeaderID, p.CurrentLeader.LeaderEpoch = hints.leaderOf(shareRef(r.Key), p.ErrorCode)
		topic := &resp.Topics[len(resp.Topics)-1]
		topic.Partitions = append(topic.Partitions, p)
	}
	for _, b := range hints.brokers {
		resp.NodeEndpoints = append(resp.NodeEndpoints, kmsg.ShareAcknowledgeResponseNodeEndpoint(b))
	}
	return resp
}

func (c *call) acknowledgeShares(req *kmsg.ShareAcknowledgeRequest) ([]*share.Result, error) {
	asked, err := c.shareRequest(req.GroupID, req.MemberID, req.ShareSessionEpoch)
	if err != nil {
		return nil, err
	}
	if req.ShareSessionEpoch == share.OpenEpoch {
		return nil, kerr.InvalidShareSessionEpoch
	}
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			acks := make([]inflight.Ack, len(p.AcknowledgementBatches))
			for i, b := range p.AcknowledgementBatches {
				acks[i] = inflight.Ack{First: b.FirstOffset, Last: b.LastOffset, Types: b.AcknowledgeTypes}
			}
			asked.Partitions = append(asked.Partitions, sharePartition(t.TopicID, p.Partition, acks, req.IsRenewAck))
		}
	}
	return c.Shares.Serve(asked)
}

// shareRequest checks and authorizes what ShareFetch and ShareAcknowledge have in common.
func (c *call) shareRequest(group, member *string, epoch int32) (*share.Request, error) {
	switch {
	case !c.image.ShareGroups():
		return nil, errcode.New(kerr.UnsupportedVersion, "Share groups are off. They need cluster level 2, and the feature share.version.")
	case group == nil || *group == "" || len(*group) > math.MaxInt16:
		return nil, errcode.New(kerr.InvalidRequest, "The group id must have 1 to %d bytes.", math.MaxInt16)
	}
	if err := c.authorize(kmsg.ACLOperationRead, groupResource(*group)); err != nil {
		return nil, err
	}
	if member == nil || *member == "" || len(*member) > maxShareMemberID {
		return nil, errcode.New(kerr.InvalidRequest, "The member id must have 1 to %d bytes.", maxShareMemberID)
	}
	if c.session.shares == nil {
		shares, conn := c.Shares, new(share.Connection)
		c.session.shares = conn
		c.req.Conn.OnClose(func() { shares.Disconnect(conn) })
	}
	return &share.Request{
		Group: *group, Member: *member, Epoch: epoch, Connection: c.session.shares,
		Allow: func(key share.Key) error {
			c.image = c.Image() // The request may have waited.
			if key.Topic == [16]byte{} {
				return kerr.UnknownTopicID
			}
			_, _, err := c.partition(shareRef(key), kmsg.ACLOperationRead)
			return err
		},
		OnWait: func() context.Context {
			c.releaseEntries()
			return c.context()
		},
	}, nil
}

func sharePartition(topic [16]byte, index int32, acks []inflight.Ack, mayRenew bool) share.PartitionRequest {
	return share.PartitionRequest{Key: share.Key{Topic: topic, Partition: index}, Acks: acks, Invalid: inflight.Validate(acks, mayRenew)}
}

func shareRef(key share.Key) partitionRef {
	return partitionRef{topicRef{id: key.Topic}, key.Partition}
}

func (c *call) lockMillis(group string) int32 {
	return int32(c.Shares.LockDuration(group).Milliseconds())
}
