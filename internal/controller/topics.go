package controller

import (
	"fmt"
	"log/slog"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/errcode"
	"github.com/tidemark-log/tidemark/internal/event"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

func (d *decision) noteTopic(name, format string, args ...any) {
	d.note(event.Controller, slog.LevelInfo, "Topic "+name+" "+fmt.Sprintf(format, args...), slog.String("topic", name))
}

func (d *decision) createPartitions(req *kmsg.CreatePartitionsRequest) kmsg.Response {
	resp := kmsg.NewPtrCreatePartitionsResponse()
	mentions := occurrences(req.Topics, func(t kmsg.CreatePartitionsRequestTopic) string { return t.Topic })
	room := d.allowance()
	for _, t := range req.Topics {
		result := kmsg.CreatePartitionsResponseTopic{Topic: t.Topic}
		switch mentions[t.Topic] {
		case 0:
			continue // a duplicate, already answered
		case 1:
			result.ErrorCode, result.ErrorMessage = outcome(d.growTopic(t, req.ValidateOnly, room))
		default:
			result.ErrorCode, result.ErrorMessage = outcome(errcode.New(kerr.InvalidRequest, "Duplicate topic name."))
		}
		delete(mentions, t.Topic)
		resp.Topics = append(resp.Topics, result)
	}
	return resp
}

func (d *decision) growTopic(req kmsg.CreatePartitionsRequestTopic, validateOnly bool, room *allowance) error {
	t := d.image().Topic(req.Topic)
	switch {
	case t == nil:
		return kerr.UnknownTopicOrPartition
	case req.Count == t.NumPartitions():
		return errcode.New(kerr.InvalidPartitions, "Topic already has %d partition(s).", req.Count)
	case req.Count < t.NumPartitions():
		return errcode.New(kerr.InvalidPartitions, "The topic %s currently has %d partition(s); %d would not be an increase.", t.Name, t.NumPartitions(), req.Count)
	case t.Internal():
		// Kafka allows this, and then looks for groups and transactions in the wrong partitions.
		return errcode.New(kerr.InvalidTopicException, "The partitions of %s cannot be increased: coordinators find their state by their number.", t.Name)
	}
	assignments, err := d.addedAssignments(t, req, room)
	if err != nil {
		return err
	}
	room.spend(len(assignments))
	if !validateOnly {
		d.write(newPartitions(d.image(), t.ID, t.NumPartitions(), assignments)...)
		d.noteTopic(t.Name, "grew from %d to %d partitions.", t.NumPartitions(), req.Count)
	}
	return nil
}

func (d *decision) addedAssignments(t *metadata.Topic, req kmsg.CreatePartitionsRequestTopic, room *allowance) ([][]int32, error) {
	count, factor := int(req.Count-t.NumPartitions()), len(t.Partition(0).Target())
	if err := room.check(count, int(req.Count), factor); err != nil {
		return nil, err
	}
	var assignments [][]int32
	if req.Assignment == nil {
		for _, p := range t.Partitions() {
			assignments = append(assignments, p.Target())
		}
		return d.place(assignments, count, factor)
	}
	if len(req.Assignment) != count {
		return nil, errcode.New(kerr.InvalidReplicaAssignment,
			"Attempted to add %d additional partition(s), but only %d assignment(s) were specified.", count, len(req.Assignment))
	}
	for _, a := range req.Assignment {
		assignments = append(assignments, a.Replicas)
	}
	return assignments, checkNewAssignments(d.image(), assignments, int(t.NumPartitions()), factor)
}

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
	mentions := occurrences(refs, func(ref topicRef) topicRef { return ref })
	for _, ref := range refs {
		if mentions[ref] == 0 {
			continue // a duplicate, already answered
		}
		result := kmsg.DeleteTopicsResponseTopic{TopicID: ref.id}
		if ref.named {
			result.Topic = &ref.name
		}
		t, err := d.deletable(ref, mentions[ref], req.Version)
		if err == nil {
			result.Topic, result.TopicID = new(t.Name), t.ID
			d.write(&metadata.RemoveTopicRecord{ID: t.ID})
			d.noteTopic(t.Name, "was deleted.")
		}
		result.ErrorCode, result.ErrorMessage = outcome(err)
		delete(mentions, ref)
		resp.Topics = append(resp.Topics, result)
	}
	return resp
}

func (d *decision) deletable(ref topicRef, mentions int, version int16) (*metadata.Topic, error) {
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
	case mentions > 1:
		return nil, errcode.New(kerr.InvalidRequest, "Duplicate topic %s.", by)
	case t == nil:
		return nil, unknown
	}
	return t, nil
}
