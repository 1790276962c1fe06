package controller

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

func (d *decision) createPartitions(req *kmsg.CreatePartitionsRequest) kmsg.Response {
	resp := kmsg.NewPtrCreatePartitionsResponse()
	budget := d.partitionBudget()
	for t, err := range distinctTopics(d, req.Topics, func(t kmsg.CreatePartitionsRequestTopic) string { return t.Topic }) {
		result := kmsg.CreatePartitionsResponseTopic{Topic: t.Topic}
		if err == nil {
			err = d.growTopic(t, req.ValidateOnly, budget)
		}
		result.ErrorCode, result.ErrorMessage = errcode.Fields(err)
		resp.Topics = append(resp.Topics, result)
	}
	return resp
}

func (d *decision) growTopic(req kmsg.CreatePartitionsRequestTopic, validateOnly bool, budget *partitionBudget) error {
	t := d.image().Topic(req.Topic)
	switch {
	case t == nil:
		return kerr.UnknownTopicOrPartition
	case req.Count == t.NumPartitions():
		return d.unlessResent(errcode.New(kerr.InvalidPartitions, "Topic already has %d partition(s).", req.Count))
	case req.Count < t.NumPartitions():
		return errcode.New(kerr.InvalidPartitions, "The topic %s currently has %d partition(s); %d would not be an increase.", t.Name, t.NumPartitions(), req.Count)
	case t.Internal():
		// Kafka allows this, and then looks for groups and transactions in the wrong partitions.
		return errcode.New(kerr.InvalidTopicException, "The partitions of %s cannot be increased: coordinators find their state by their number.", t.Name)
	case d.conflictsWithMirror(req):
		return errcode.New(kerr.PolicyViolation,
			"The topic %s is being mirrored and must keep its source's partitions: add them there, or after the cut-over.", t.Name)
	}
	var records []metadata.Record
	err := d.aside(int(req.Count), func() error {
		assignments, err := d.addedAssignments(t, req, budget)
		if err == nil {
			records = newPartitions(d.image(), t.ID, t.NumPartitions(), assignments)
		}
		return err
	})
	if err != nil {
		return err
	}
	budget.spend(len(records))
	if !validateOnly {
		d.write(records...)
		d.noteTopic(t.Name, "grew from %d to %d partitions.", t.NumPartitions(), req.Count)
	}
	return nil
}

// conflictsWithMirror reports whether the topic is being mirrored, and another than the mirror asks.
func (d *decision) conflictsWithMirror(req kmsg.CreatePartitionsRequestTopic) bool {
	byMirror := false
	req.UnknownTags.Each(func(tag uint32, _ []byte) { byMirror = byMirror || tag == config.MirrorTag })
	state, _ := config.ParseMirror(d.image().Config(metadata.TopicResource(req.Topic))[config.MirrorKey]) // Checked when it was set.
	return state.Guarded() && !byMirror
}

func (d *decision) addedAssignments(t *metadata.Topic, req kmsg.CreatePartitionsRequestTopic, budget *partitionBudget) ([][]int32, error) {
	count, factor := int(req.Count-t.NumPartitions()), len(t.Partition(0).Target())
	if err := budget.check(t.Name, count, int(req.Count), factor); err != nil {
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
