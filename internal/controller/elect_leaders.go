package controller

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// The values of ElectLeaders' ElectionType.
const (
	preferredElection int8 = 0
	uncleanElection   int8 = 1
)

// electLeaders runs the preferred or unclean elections that an operator asks for
// (KIP-460).
func (d *decision) electLeaders(req *kmsg.ElectLeadersRequest) kmsg.Response {
	resp := kmsg.NewPtrElectLeadersResponse()
	if req.ElectionType != preferredElection && req.ElectionType != uncleanElection {
		resp.ErrorCode = kerr.InvalidRequest.Code
		return resp
	}
	topics := req.Topics
	if topics == nil {
		topics = needingElection(d.image(), req.ElectionType)
	}
	for _, t := range topics {
		topic := kmsg.ElectLeadersResponseTopic{Topic: t.Topic}
		for _, index := range inSteps(d, t.Partitions) {
			result := kmsg.ElectLeadersResponseTopicPartition{Partition: index}
			result.ErrorCode, result.ErrorMessage = errcode.Fields(d.electLeader(t.Topic, index, req.ElectionType))
			topic.Partitions = append(topic.Partitions, result)
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

func needsElection(p *metadata.Partition, electionType int8) bool {
	if electionType == preferredElection {
		return p.Leader != p.Replicas[0]
	}
	return leaderless(p)
}

// needingElection stands in for a request about all partitions, whose reply
// leaves out those that need no election.
func needingElection(image *metadata.Image, electionType int8) []kmsg.ElectLeadersRequestTopic {
	var topics []kmsg.ElectLeadersRequestTopic
	for t := range image.Topics() {
		topic := kmsg.ElectLeadersRequestTopic{Topic: t.Name}
		for index, p := range t.Partitions() {
			if needsElection(p, electionType) {
				topic.Partitions = append(topic.Partitions, index)
			}
		}
		topics = append(topics, topic)
	}
	return topics
}

func (d *decision) electLeader(topic string, index int32, electionType int8) error {
	c, err := d.changeByName(topic, index, "an operator asked for an election")
	if err != nil {
		return err
	}
	if !needsElection(c.old, electionType) {
		return kerr.ElectionNotNeeded
	}
	c.preferred, c.forceUnclean = electionType == preferredElection, electionType == uncleanElection
	d.reconcile(c)
	switch live := only(c.Replicas, c.usable); {
	case !needsElection(&c.Partition, electionType):
		return nil
	case c.preferred:
		return errcode.New(kerr.PreferredLeaderNotAvailable, "The preferred leader, broker %d, is not in the ISR (%s).", c.Replicas[0], list(c.ISR))
	case len(live) > 0:
		return errcode.New(kerr.EligibleLeadersNotAvailable, "Replicas %s are still reporting their logs, so that the best can lead. Try again in a moment.", list(live))
	}
	return errcode.New(kerr.EligibleLeadersNotAvailable, "None of the replicas (%s) is alive. Start one of those brokers.", list(c.Replicas))
}

// changeByName starts a change to a partition that a user named.
func (d *decision) changeByName(topic string, index int32, why string) (*partitionChange, error) {
	t := d.image().Topic(topic)
	if t == nil {
		return nil, errcode.New(kerr.UnknownTopicOrPartition, "Unable to find a topic named %s.", topic)
	}
	if t.Partition(index) == nil {
		return nil, errcode.New(kerr.UnknownTopicOrPartition, "Unable to find partition %s:%d.", topic, index)
	}
	return newPartitionChange(d.image(), t, index, why), nil
}
