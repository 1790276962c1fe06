package api

import (
	"cmp"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/broker/group"
	"github.com/tidemark-log/tidemark/internal/broker/txn"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// commitBuilder gathers the partitions of a commit that may go to the
// coordinator, and where each one's error code belongs in the reply.
type commitBuilder struct {
	group.Commit
	refusal error // of the whole request
	codes   []*int16
}

// add takes one partition, given the result of looking up its topic.
func (oc *commitBuilder) add(t *metadata.Topic, lookup error, o group.Offset, note *string, code *int16) {
	err := cmp.Or(oc.refusal, lookup)
	if err == nil && t.Partition(o.Partition) == nil {
		err = kerr.UnknownTopicOrPartition
	}
	if err != nil {
		*code = errcode.Of(err)
		return
	}
	if o.Topic, o.TopicID = t.Name, t.ID; note != nil {
		o.Metadata = *note
	}
	oc.Offsets, oc.codes = append(oc.Offsets, o), append(oc.codes, code)
}

func (oc *commitBuilder) send(commit func(*group.Commit) error) {
	if len(oc.Offsets) == 0 {
		return
	}
	err := commit(&oc.Commit)
	for i, o := range oc.Offsets {
		*oc.codes[i] = errcode.Of(cmp.Or(err, o.Err))
	}
}

// offsetTopic finds a topic in a request that names topics either by id or by name.
func (c *call) offsetTopic(name string, id [16]byte, byID bool, op kmsg.ACLOperation) (*metadata.Topic, error) {
	if byID && id == [16]byte{} {
		return nil, kerr.UnknownTopicID
	}
	return c.topic(topicRef{name: name, id: id}, op)
}

func (c *call) offsetCommit(req *kmsg.OffsetCommitRequest) kmsg.Response {
	oc := commitBuilder{refusal: c.authorize(kmsg.ACLOperationRead, groupResource(req.Group)), Commit: group.Commit{
		Group: req.Group, MemberID: req.MemberID, InstanceID: req.InstanceID, Epoch: req.Generation, KnowsEpochs: req.Version >= 9,
	}}
	if century := 100 * 365 * 24 * time.Hour; req.Version <= 4 && req.RetentionTimeMillis > 0 {
		oc.Retention = time.Duration(min(req.RetentionTimeMillis, century.Milliseconds())) * time.Millisecond
	}
	resp := &kmsg.OffsetCommitResponse{}
	for _, asked := range req.Topics {
		t, err := c.offsetTopic(asked.Topic, asked.TopicID, req.Version >= 10, kmsg.ACLOperationRead)
		answers := make([]kmsg.OffsetCommitResponseTopicPartition, len(asked.Partitions))
		resp.Topics = append(resp.Topics, kmsg.OffsetCommitResponseTopic{Topic: asked.Topic, TopicID: asked.TopicID, Partitions: answers})
		for i, p := range asked.Partitions {
			answers[i].Partition = p.Partition
			oc.add(t, err, group.Offset{Partition: p.Partition, Offset: p.Offset, LeaderEpoch: p.LeaderEpoch}, p.Metadata, &answers[i].ErrorCode)
		}
	}
	oc.send(func(commit *group.Commit) error { return c.Groups.Commit(c.context(), commit) })
	return resp
}

func (c *call) txnOffsetCommit(req *kmsg.TxnOffsetCommitRequest) kmsg.Response {
	oc := commitBuilder{Commit: group.Commit{
		Group: req.Group, MemberID: req.MemberID, InstanceID: req.InstanceID, Epoch: req.Generation, KnowsEpochs: req.Version >= 6,
	}}
	if oc.refusal = c.authorize(kmsg.ACLOperationWrite, transactionResource(req.TransactionalID)); oc.refusal == nil {
		oc.refusal = c.authorize(kmsg.ACLOperationRead, groupResource(req.Group))
	}
	resp := &kmsg.TxnOffsetCommitResponse{}
	for _, asked := range req.Topics {
		t, err := c.offsetTopic(asked.Topic, asked.TopicID, req.Version >= 6, kmsg.ACLOperationRead)
		answers := make([]kmsg.TxnOffsetCommitResponseTopicPartition, len(asked.Partitions))
		resp.Topics = append(resp.Topics, kmsg.TxnOffsetCommitResponseTopic{Topic: asked.Topic, TopicID: asked.TopicID, Partitions: answers})
		for i, p := range asked.Partitions {
			answers[i].Partition = p.Partition
			oc.add(t, err, group.Offset{Partition: p.Partition, Offset: p.Offset, LeaderEpoch: p.LeaderEpoch}, p.Metadata, &answers[i].ErrorCode)
		}
	}
	oc.send(func(commit *group.Commit) error { return c.commitInTransaction(req, commit) })
	return resp
}

func (c *call) commitInTransaction(req *kmsg.TxnOffsetCommitRequest, commit *group.Commit) error {
	if req.Group == "" {
		return kerr.InvalidGroupID
	}
	producer, olderProtocol := txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}, req.Version < 5
	var err error
	if olderProtocol {
		err = c.Transactions.AdmitOffsets(req.TransactionalID, producer, c.connection())
	}
	if err == nil {
		err = c.Groups.CommitInTransaction(c.context(), commit, producer.ID, producer.Epoch, func(partition int32) error {
			return c.Transactions.AddOrVerify(c.context(), txn.Verification{
				TransactionalID: req.TransactionalID, Producer: producer, From: c.connection(),
				Partitions: []txn.Partition{{Topic: group.Topic, Index: partition}}, VerifyOnly: olderProtocol,
			})[0]
		})
	}
	if errors.Is(err, txn.ErrOldConnection) && c.mayBeKafkajs(kafkajsTxnOffsetCommit) {
		return kerr.UnknownTopicOrPartition // the only error that it retries here, as the others do too
	}
	if req.Version < 2 && errors.Is(err, kerr.CoordinatorLoadInProgress) {
		return kerr.CoordinatorNotAvailable // the nearest that these clients retry
	}
	return c.abortable(err, 4)
}
