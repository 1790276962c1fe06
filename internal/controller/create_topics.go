package controller

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// createTopics leaves the Configs of its reply to the broker that forwarded the
// request, which knows what the client may see and what the defaults are.
func (d *decision) createTopics(req *kmsg.CreateTopicsRequest) kmsg.Response {
	resp := kmsg.NewPtrCreateTopicsResponse()
	budget := d.partitionBudget()
	for t, err := range distinctTopics(d, req.Topics, func(t kmsg.CreateTopicsRequestTopic) string { return t.Topic }) {
		result := kmsg.NewCreateTopicsResponseTopic()
		result.Topic = t.Topic
		if err == nil {
			err = d.createTopic(t, req.ValidateOnly, budget, &result)
		}
		result.ErrorCode, result.ErrorMessage = errcode.Fields(err)
		resp.Topics = append(resp.Topics, result)
	}
	return resp
}

func (d *decision) createTopic(t kmsg.CreateTopicsRequestTopic, validateOnly bool, budget *partitionBudget, result *kmsg.CreateTopicsResponseTopic) error {
	if made := d.image().Topic(t.Topic); made != nil && d.admin.RequestID != 0 && requestIDOf(made.ID) == d.admin.RequestID {
		result.TopicID, result.NumPartitions, result.ReplicationFactor = made.ID, made.NumPartitions(), int16(len(made.Partition(0).Target()))
		return nil
	}
	if err := checkNewName(d.image(), t.Topic); err != nil {
		return err
	}
	settings := map[string]string{}
	for _, c := range t.Configs {
		if c.Value == nil {
			return errcode.New(kerr.InvalidConfig, "Null value not supported for topic configs: %s", c.Name)
		}
		settings[c.Name] = *c.Value
	}
	if err := cmp.Or(CheckSettings(metadata.TopicResource(t.Topic), settings), checkAddReplicas(d.image(), t.Topic, settings), checkSchemaValidation(d.image(), settings)); err != nil {
		return err
	}
	if err := d.checkTiering(t.Topic, settings); err != nil {
		return err
	}
	id, err := d.newTopicID()
	if err != nil {
		return err
	}
	assignments, partitions, err := d.firstPartitions(t, id, budget)
	if err != nil {
		return err
	}
	budget.spend(len(assignments))
	result.TopicID, result.NumPartitions, result.ReplicationFactor = id, int32(len(assignments)), int16(len(assignments[0]))
	if validateOnly {
		return nil
	}
	records := []metadata.Record{&metadata.TopicRecord{Name: t.Topic, ID: id}}
	if len(settings) > 0 {
		records = append(records, &metadata.ConfigRecord{Resource: metadata.TopicResource(t.Topic), Config: settings})
	}
	d.write(append(records, partitions...)...)
	if t.ReplicationFactor == -1 && len(t.ReplicaAssignment) == 0 && len(assignments[0]) < metadata.SafeFactor {
		d.newTopics[id] = newTopic{len(assignments[0]), d.now.Add(growthPeriod)}
	}
	d.noteTopic(t.Topic, "was created, with %d partition(s) of %d replica(s).", result.NumPartitions, result.ReplicationFactor)
	return nil
}

// firstPartitions returns the assignments and the records of a new topic's partitions.
func (d *decision) firstPartitions(t kmsg.CreateTopicsRequestTopic, id [16]byte, budget *partitionBudget) (assignments [][]int32, records []metadata.Record, err error) {
	assign, count := d.automaticAssignments, d.partitionCount(t)
	if len(t.ReplicaAssignment) > 0 {
		assign, count = d.manualAssignments, len(t.ReplicaAssignment)
	}
	err = d.aside(count, func() (err error) {
		if assignments, err = assign(t, budget); err == nil {
			records = newPartitions(d.image(), id, 0, assignments)
		}
		return err
	})
	return assignments, records, err
}

func (d *decision) partitionCount(t kmsg.CreateTopicsRequestTopic) int {
	if t.NumPartitions == -1 {
		return int(d.config.Topics.Partitions)
	}
	return int(t.NumPartitions)
}

func checkNewName(image *metadata.Image, name string) error {
	if err := metadata.CheckTopicName(name); err != nil {
		return err
	}
	switch other := image.CollidingTopic(name); {
	case name == "__cluster_metadata":
		return errcode.New(kerr.InvalidRequest, "Creation of internal topic %s is prohibited.", name)
	case other == name:
		return errcode.New(kerr.TopicAlreadyExists, "Topic '%s' already exists.", name)
	case other != "":
		return errcode.New(kerr.InvalidTopicException, "Topic '%s' collides with existing topic: %s", name, other)
	}
	return nil
}

func (d *decision) automaticAssignments(t kmsg.CreateTopicsRequestTopic, budget *partitionBudget) ([][]int32, error) {
	count, factor := d.partitionCount(t), int(t.ReplicationFactor)
	if factor == -1 {
		factor = d.defaultFactor()
	}
	if factor <= 0 {
		return nil, errcode.New(kerr.InvalidReplicationFactor, "Replication factor must be larger than 0, or -1 to use the default value.")
	}
	if count <= 0 {
		return nil, errcode.New(kerr.InvalidPartitions, "Number of partitions was set to an invalid non-positive value.")
	}
	if err := budget.check(t.Topic, count, count, factor); err != nil {
		return nil, err
	}
	return d.place(nil, count, factor)
}

func (d *decision) manualAssignments(t kmsg.CreateTopicsRequestTopic, budget *partitionBudget) ([][]int32, error) {
	if t.ReplicationFactor != -1 {
		return nil, errcode.New(kerr.InvalidRequest, "A manual partition assignment was specified, but replication factor was not set to -1.")
	}
	if t.NumPartitions != -1 {
		return nil, errcode.New(kerr.InvalidRequest, "A manual partition assignment was specified, but numPartitions was not set to -1.")
	}
	assignments := make([][]int32, len(t.ReplicaAssignment))
	seen := make([]bool, len(assignments))
	for _, a := range t.ReplicaAssignment {
		if a.Partition < 0 || int(a.Partition) >= len(assignments) {
			return nil, errcode.New(kerr.InvalidReplicaAssignment, "partitions should be a consecutive 0-based integer sequence")
		}
		if seen[a.Partition] {
			return nil, errcode.New(kerr.InvalidReplicaAssignment, "Found multiple manual partition assignments for partition %d", a.Partition)
		}
		assignments[a.Partition], seen[a.Partition] = a.Replicas, true
	}
	if err := budget.check(t.Topic, len(assignments), len(assignments), len(assignments[0])); err != nil {
		return nil, err
	}
	return assignments, checkNewAssignments(d.image(), assignments, 0, len(assignments[0]))
}

// newTopicID avoids the ids that Kafka reserves, and those whose text starts
// with a dash, which tools would take for a flag. Half of an id is always new, so
// a topic that is deleted between two copies of a request does not get its old one.
func (d *decision) newTopicID() (id [16]byte, err error) {
	for id[0] == 0 || strings.HasPrefix(metadata.FormatID(id), "-") || d.image().TopicByID(id) != nil {
		if _, err := io.ReadFull(d.options.Random, id[:]); err != nil {
			return id, fmt.Errorf("choosing a topic id: %w", err)
		}
		if d.admin.RequestID != 0 {
			binary.BigEndian.PutUint64(id[requestIDOffset:], d.admin.RequestID)
		}
	}
	return id, nil
}

// requestIDOffset is where a topic's id holds the Admin.RequestID of the request that made it.
const requestIDOffset = 4

func requestIDOf(id [16]byte) uint64 { return binary.BigEndian.Uint64(id[requestIDOffset:]) }
