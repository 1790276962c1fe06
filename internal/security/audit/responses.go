package audit

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// codes are a response's error codes: of the whole, and of each item. A response that
// answers by place names no resource.
type codes struct {
	whole  int16
	byItem map[item]int16
}

// outcome reports whether an item's change was made, or may have been.
func (c codes) outcome(of item) (outcome status.Outcome, made bool) {
	switch code := cmp.Or(c.whole, c.byItem[of], c.byItem[item{part: of.part}]); code {
	case 0:
		return status.Done, true
	case kerr.RequestTimedOut.Code:
		return status.Unknown, true
	}
	return "", false
}

// set keeps a success, so that naming an item twice cannot hide a change behind an error.
func (c *codes) set(resource string, part int32, code int16) {
	if known, seen := c.byItem[item{resource, part}]; !seen || known != 0 {
		c.byItem[item{resource, part}] = code
	}
}

func codesOf(image *metadata.Image, resp kmsg.Response) codes {
	c := codes{byItem: map[item]int16{}}
	if resp == nil {
		c.whole = kerr.RequestTimedOut.Code
	}
	c.ofResources(image, resp)
	c.ofPartitions(resp)
	c.ofGroupOffsets(resp)
	c.ofWhole(resp)
	return c
}

func (c *codes) ofResources(image *metadata.Image, resp kmsg.Response) {
	switch resp := resp.(type) {
	case *kmsg.CreateTopicsResponse:
		for _, t := range resp.Topics {
			c.set(topic(t.Topic), 0, t.ErrorCode)
		}
	case *kmsg.DeleteTopicsResponse:
		for _, t := range resp.Topics {
			c.set(topicByID(image, t.Topic, t.TopicID), 0, t.ErrorCode)
		}
	case *kmsg.CreatePartitionsResponse:
		for _, t := range resp.Topics {
			c.set(topic(t.Topic), 0, t.ErrorCode)
		}
	case *kmsg.AlterConfigsResponse:
		for _, r := range resp.Resources {
			c.set(configResource(r.ResourceType, r.ResourceName), 0, r.ErrorCode)
		}
	case *kmsg.IncrementalAlterConfigsResponse:
		for _, r := range resp.Resources {
			c.set(configResource(r.ResourceType, r.ResourceName), 0, r.ErrorCode)
		}
	case *kmsg.AlterClientQuotasResponse:
		for _, e := range resp.Entries {
			c.set(quotaEntity(e.Entity), 0, e.ErrorCode)
		}
	case *kmsg.CreateACLsResponse:
		for i, r := range resp.Results {
			c.set("", int32(i), r.ErrorCode)
		}
	case *kmsg.AlterUserSCRAMCredentialsResponse:
		for _, r := range resp.Results {
			c.set(user(r.User), 0, r.ErrorCode)
		}
	case *kmsg.DeleteGroupsResponse:
		for _, g := range resp.Groups {
			c.set(group(g.Group), 0, g.ErrorCode)
		}
	}
}

func (c *codes) ofPartitions(resp kmsg.Response) {
	switch resp := resp.(type) {
	case *kmsg.DeleteRecordsResponse:
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				c.set(topic(t.Topic), p.Partition, p.ErrorCode)
			}
		}
	case *kmsg.AlterPartitionAssignmentsResponse:
		c.whole = resp.ErrorCode
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				c.set(topic(t.Topic), p.Partition, p.ErrorCode)
			}
		}
	case *kmsg.AlterReplicaLogDirsResponse:
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				c.set(topic(t.Topic), p.Partition, p.ErrorCode)
			}
		}
	case *kmsg.WriteTxnMarkersResponse:
		for _, m := range resp.Markers {
			for _, t := range m.Topics {
				for _, p := range t.Partitions {
					c.set(topic(t.Topic), p.Partition, p.ErrorCode)
				}
			}
		}
	}
}

// ofGroupOffsets takes a topic's offsets as changed if one partition's were.
func (c *codes) ofGroupOffsets(resp kmsg.Response) {
	switch resp := resp.(type) {
	case *kmsg.OffsetDeleteResponse:
		c.whole = resp.ErrorCode
		for i, t := range resp.Topics {
			for _, p := range t.Partitions {
				c.set("", int32(i), p.ErrorCode)
			}
		}
	case *kmsg.AlterShareGroupOffsetsResponse:
		c.whole = resp.ErrorCode
		for i, t := range resp.Topics {
			for _, p := range t.Partitions {
				c.set("", int32(i), p.ErrorCode)
			}
		}
	case *kmsg.DeleteShareGroupOffsetsResponse:
		c.whole = resp.ErrorCode
		for i, t := range resp.Topics {
			c.set("", int32(i), t.ErrorCode)
		}
	}
}

func (c *codes) ofWhole(resp kmsg.Response) {
	switch resp := resp.(type) {
	case *kmsg.OffsetCommitResponse:
		c.whole = kerr.UnknownServerError.Code // unless one offset was taken
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				if p.ErrorCode == 0 {
					c.whole = 0
				}
			}
		}
	case *kmsg.UnregisterBrokerResponse:
		c.whole = resp.ErrorCode
	case *kmsg.AddRaftVoterResponse:
		c.whole = resp.ErrorCode
	case *kmsg.RemoveRaftVoterResponse:
		c.whole = resp.ErrorCode
	case *kmsg.UpdateFeaturesResponse:
		c.whole = resp.ErrorCode
		for _, r := range resp.Results {
			c.whole = cmp.Or(c.whole, r.ErrorCode)
		}
	}
}
