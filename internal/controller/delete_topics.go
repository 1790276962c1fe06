package controller

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// topicRef is how a request names a topic to delete.
type topicRef struct {
	name  string
	named bool
	id    [16]byte
}

func (d *decision) deleteTopics(req *kmsg.DeleteTopicsRequest) kmsg.Response {
	// Clients that do not know the version yet fill in both lists alike.
	var refs []topicRef
	for _, t := range req.Topics {
		ref := topicRef{named: t.Topic != nil, id: t.TopicID}
		if ref.named {
			ref.name = *t.Topic
		}
		refs = append(refs, ref)
	}
	if len(refs) == 0 {
		for _, name := range req.TopicNames {
			refs = append(refs, topicRef{name: name, named: true})
		}
	}

	resp := kmsg.NewPtrDeleteTopicsResponse()
	counts := occurrences(refs, func(ref topicRef) topicRef { return ref })
	for _, ref := range inSteps(d, refs) {
		if counts[ref] == 0 {
			continue // a duplicate, already answered
		}
		result := kmsg.DeleteTopicsResponseTopic{TopicID: ref.id}
		if ref.named {
			result.Topic = &ref.name
		}
		t, err := d.deletable(ref, counts[ref], req.Version)
		if t != nil {
			result.Topic, result.TopicID = new(t.Name), t.ID
			d.write(d.image().RemoveTopic(t.ID)...)
			d.noteTopic(t.Name, "was deleted.")
		}
		result.ErrorCode, result.ErrorMessage = errcode.Fields(err)
		delete(counts, ref)
		resp.Topics = append(resp.Topics, result)
	}
	return resp
}

// deletable returns the topic to delete, or nil if there is nothing to do or an error.
func (d *decision) deletable(ref topicRef, listed int, version int16) (*metadata.Topic, error) {
	hasID := ref.id != [16]byte{}
	t, unknown, by := d.image().Topic(ref.name), kerr.UnknownTopicOrPartition, "name"
	if hasID {
		t, unknown, by = d.image().TopicByID(ref.id), kerr.UnknownTopicID, "id"
	}
	switch {
	case !d.config.Topics.DeleteEnable && version < 3:
		return nil, errcode.New(kerr.InvalidRequest, "Topic deletion is disabled.")
	case !d.config.Topics.DeleteEnable:
		return nil, errcode.New(kerr.TopicDeletionDisabled, "Topic deletion is disabled.")
	case !ref.named && !hasID:
		return nil, errcode.New(kerr.InvalidRequest, "Neither topic name nor id were specified.")
	case ref.named && hasID:
		return nil, errcode.New(kerr.InvalidRequest, "You may not specify both topic name and topic id.")
	case listed > 1:
		return nil, errcode.New(kerr.InvalidRequest, "Duplicate topic %s.", by)
	case t == nil || !hasID && d.admin.Topics.replaced(t):
		return nil, d.unlessResent(unknown)
	}
	return t, nil
}
