package controller

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// TopicIDs says which topic each name in a request stood for when the request was
// made. A copy that is resent or delayed then cannot hit a later topic of that name.
// The id is empty if there was no topic.
type TopicIDs map[string]string

// ResolveTopics returns the ids that the names have in an image.
func ResolveTopics(image *metadata.Image, names []string) TopicIDs {
	ids := make(TopicIDs, len(names))
	for _, name := range names {
		if ids[name] = ""; image.Topic(name) != nil {
			ids[name] = metadata.FormatID(image.Topic(name).ID)
		}
	}
	return ids
}

// replaced reports whether a topic is not the one that its name stood for. It may be nil.
func (ids TopicIDs) replaced(t *metadata.Topic) bool {
	if t == nil {
		return false
	}
	id, resolved := ids[t.Name]
	return resolved && id != metadata.FormatID(t.ID)
}

// TopicNames returns the names by which a request picks the topics to change or delete.
func TopicNames(request kmsg.Request) (names []string) {
	resource := func(kind kmsg.ConfigResourceType, name string) {
		if kind == kmsg.ConfigResourceTypeTopic {
			names = append(names, name)
		}
	}
	switch req := request.(type) {
	case *kmsg.DeleteTopicsRequest:
		names = append(names, req.TopicNames...)
		for _, t := range req.Topics {
			if t.Topic != nil {
				names = append(names, *t.Topic)
			}
		}
	case *kmsg.AlterConfigsRequest:
		for _, r := range req.Resources {
			resource(r.ResourceType, r.ResourceName)
		}
	case *kmsg.IncrementalAlterConfigsRequest:
		for _, r := range req.Resources {
			resource(r.ResourceType, r.ResourceName)
		}
	case *kmsg.CreatePartitionsRequest:
		for _, t := range req.Topics {
			names = append(names, t.Topic)
		}
	case *kmsg.ElectLeadersRequest:
		for _, t := range req.Topics {
			names = append(names, t.Topic)
		}
	case *kmsg.AlterPartitionAssignmentsRequest:
		for _, t := range req.Topics {
			names = append(names, t.Topic)
		}
	}
	return names
}

// checkTopicIDs refuses a change to a topic that is newer than the request. A
// deletion answers for each topic instead, since the one that it meant is gone.
func (d *decision) checkTopicIDs() error {
	if _, deletes := d.admin.Request.(*kmsg.DeleteTopicsRequest); deletes {
		return nil
	}
	for _, name := range inSteps(d, TopicNames(d.admin.Request)) {
		if d.admin.Topics.replaced(d.image().Topic(name)) {
			return errcode.New(kerr.UnknownTopicID, "The topic %s was created while this request was under way, and is left as it is. "+
				"Other changes in the request may not have been made. Check them, and send it again if it is meant for the new topic.", name)
		}
	}
	return nil
}
