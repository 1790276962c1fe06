package controller

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// TakeBack creates a topic that the metadata has lost, under its old id, from the
// logs that brokers have set aside.
type TakeBack struct {
	Topic string   `json:"topic"`
	ID    [16]byte `json:"id"`
	// Holders has, for each partition, the brokers with a log of it.
	Holders [][]int32 `json:"holders"`
	// LeaderEpoch is above any in those logs.
	LeaderEpoch int32 `json:"leaderEpoch"`
}

func (e TakeBack) decide(d *decision) (any, error) {
	if t := d.image().TopicByID(e.ID); t != nil && t.Name == e.Topic {
		return nil, nil // A retry.
	}
	if err := e.check(d.image()); err != nil {
		return nil, err
	}
	budget := d.partitionBudget()
	budget.request = len(e.Holders) // The topic may have grown by many requests.
	if err := budget.check(e.Topic, len(e.Holders), len(e.Holders), len(e.Holders[len(e.Holders)-1])); err != nil {
		return nil, err
	}
	// Its settings are lost, and the defaults might delete what is being rescued.
	records := []metadata.Record{&metadata.TopicRecord{Name: e.Topic, ID: e.ID}, &metadata.ConfigRecord{
		Resource: metadata.TopicResource(e.Topic), Config: map[string]string{"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"},
	}}
	for index, holders := range e.Holders {
		// Nobody knows which were in sync, so the best log leads. One that was
		// never written starts empty, where the last partition is.
		if len(holders) == 0 {
			holders = e.Holders[len(e.Holders)-1]
		}
		records = append(records, &metadata.PartitionRecord{
			PartitionID: metadata.PartitionID{TopicID: e.ID, Index: int32(index)},
			Partition:   metadata.Partition{Replicas: holders, LastKnownELR: holders, Leader: metadata.NoBroker, LeaderEpoch: e.LeaderEpoch, LossEpoch: -1},
		})
	}
	d.write(records...)
	d.noteTopic(e.Topic, "was taken back in, from the logs that brokers had set aside. It keeps its records until its retention is set.")
	return nil, nil
}

func (e TakeBack) check(image *metadata.Image) error {
	switch {
	case image.Topic(e.Topic) != nil || image.TopicByID(e.ID) != nil || image.CollidingTopic(e.Topic) != "":
		return errcode.New(kerr.TopicAlreadyExists, "Another topic has the name or the id of %s. Copy what you need from that one, and delete it first.", e.Topic)
	case (&metadata.Topic{Name: e.Topic}).Internal():
		return errcode.New(kerr.InvalidRequest, "%s is internal, and its logs do not tell how many partitions it had.", e.Topic)
	case len(e.Holders) == 0 || len(e.Holders[len(e.Holders)-1]) == 0 || e.LeaderEpoch < 0:
		return errcode.New(kerr.InvalidRequest, "The logs of %s make no topic.", e.Topic)
	}
	for _, holders := range e.Holders {
		if id, ok := repeated(holders); ok {
			return errcode.New(kerr.InvalidReplicaAssignment, "Broker %d is named twice for one partition of %s.", id, e.Topic)
		}
	}
	for _, id := range slices.Concat(e.Holders...) {
		if image.Broker(id) == nil {
			return errcode.New(kerr.BrokerNotAvailable, "Broker %d has a log of %s, but has not joined the cluster.", id, e.Topic)
		}
	}
	return metadata.CheckTopicName(e.Topic)
}
