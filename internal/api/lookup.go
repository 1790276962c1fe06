package api

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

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

// topic finds a topic that the client may use for op. A name is authorized
// before it is looked up, so a refusal does not tell whether the topic exists.
func (c *call) topic(ref topicRef, op kmsg.ACLOperation) (*metadata.Topic, error) {
	if ref.byID() {
		t := c.image.TopicByID(ref.id)
		if t == nil {
			return nil, kerr.UnknownTopicID
		}
		ref = named(t.Name)
	}
	if err := c.require(op, theTopic(ref.name)); err != nil {
		return nil, err
	}
	if t := c.image.Topic(ref.name); t != nil {
		return t, nil
	}
	return nil, kerr.UnknownTopicOrPartition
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
