package api

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/broker/replica"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// topicRef is how a request names a topic: by id if that is set, else by name.
type topicRef struct {
	name string
	id   [16]byte
}

func named(topic string) topicRef { return topicRef{name: topic} }

func refOf(name *string, id [16]byte) topicRef {
	if name == nil || id != [16]byte{} {
		return topicRef{id: id}
	}
	return named(*name)
}

func (r topicRef) byID() bool { return r.id != [16]byte{} }

// possible reports whether any topic could go by r. No other name may outlive
// its request, as it can be as long as one.
func (r topicRef) possible() bool { return r.byID() || metadata.CheckTopicName(r.name) == nil }

// in returns the topic in an image, or nil.
func (r topicRef) in(image *metadata.Image) *metadata.Topic {
	if r.byID() {
		return image.TopicByID(r.id)
	}
	return image.Topic(r.name)
}

// partitionRef is how a request names a partition.
type partitionRef struct {
	topic topicRef
	index int32
}

// partition finds this broker's replica of a partition that the client may use
// for op. If the topic was found, it is returned even with an error.
func (c *call) partition(at partitionRef, op kmsg.ACLOperation) (*metadata.Topic, *replica.Partition, error) {
	t, err := c.topic(at.topic, op)
	if err != nil {
		return nil, nil, err
	}
	if t.Partition(at.index) == nil {
		return t, nil, kerr.UnknownTopicOrPartition
	}
	p, err := c.Replicas.Partition(t.ID, at.index)
	return t, p, err
}

// topic finds a topic that the client may use for op. A name is authorized
// before it is looked up, so a refusal does not tell whether the topic exists.
func (c *call) topic(ref topicRef, op kmsg.ACLOperation) (*metadata.Topic, error) {
	t := ref.in(c.image)
	if t != nil {
		ref.name = t.Name
	} else if ref.byID() {
		return nil, kerr.UnknownTopicID
	}
	if err := c.authorize(op, topicResource(ref.name)); err != nil {
		return nil, err
	}
	if t == nil {
		return nil, kerr.UnknownTopicOrPartition
	}
	return t, nil
}

// explainUnknown turns "unknown" into "invalid" for a name that no topic can have.
func explainUnknown(ref topicRef, err error) error {
	if errors.Is(err, kerr.UnknownTopicOrPartition) && metadata.CheckTopicName(ref.name) != nil {
		return kerr.InvalidTopicException
	}
	return err
}

// isInternal reports whether a coordinator keeps its state under that name.
func isInternal(topic string) bool { return (&metadata.Topic{Name: topic}).Internal() }
