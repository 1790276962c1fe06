package api

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/broker/replica"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

func (c *call) describeLogDirs(req *kmsg.DescribeLogDirsRequest) kmsg.Response {
	resp := kmsg.NewPtrDescribeLogDirsResponse()
	if resp.ErrorCode = errcode.Of(c.authorize(kmsg.ACLOperationDescribe, clusterResource())); resp.ErrorCode != 0 {
		return resp
	}
	held := map[string][]replicaInDir{}
	for _, r := range c.replicasAmong(req.Topics) {
		held[r.Dir] = append(held[r.Dir], replicaInDir{Replica: r})
		held[r.MovingTo] = append(held[r.MovingTo], replicaInDir{Replica: r, future: true})
	}
	for _, dir := range c.Store.DirsWithoutLogs() {
		answer := kmsg.NewDescribeLogDirsResponseDir()
		answer.Dir, answer.IsCordoned = dir.Path, c.cordoned(dir.Path)
		if dir.Err != nil {
			answer.ErrorCode = kerr.KafkaStorageError.Code
		} else {
			answer.TotalBytes, answer.UsableBytes = dir.Usage.Total, dir.Usage.Free
			answer.Topics = describeLogs(held[dir.Path])
		}
		resp.Dirs = append(resp.Dirs, answer)
	}
	return resp
}

// replicasAmong describes, in order, this broker's replicas of the partitions, or all if topics is nil.
func (c *call) replicasAmong(topics []kmsg.DescribeLogDirsRequestTopic) []status.Replica {
	if topics == nil {
		return c.Replicas.Status()
	}
	var partitions []*replica.Partition
	answered := seenSet[partitionRef]{}
	for _, asked := range topics {
		t := c.image.Topic(asked.Topic)
		for _, index := range asked.Partitions {
			if t == nil || answered.seen(partitionRef{named(t.Name), index}) {
				continue
			}
			if p, err := c.Replicas.Partition(t.ID, index); err == nil {
				partitions = append(partitions, p)
			}
		}
	}
	return replica.StatusOf(partitions)
}

// replicaInDir is a replica in a directory, or on its way there.
type replicaInDir struct {
	status.Replica
	future bool
}

// describeLogs groups by topic logs that are in order of topic.
func describeLogs(logs []replicaInDir) (topics []kmsg.DescribeLogDirsResponseDirTopic) {
	for _, l := range logs {
		if len(topics) == 0 || topics[len(topics)-1].Topic != l.Topic {
			topics = append(topics, kmsg.DescribeLogDirsResponseDirTopic{Topic: l.Topic})
		}
		described := kmsg.DescribeLogDirsResponseDirTopicPartition{Partition: l.Partition, Size: l.Bytes}
		if l.future {
			// None of the copy can be used until all of it can.
			described.Size, described.OffsetLag, described.IsFuture = 0, l.End-l.Start, true
		}
		last := &topics[len(topics)-1]
		last.Partitions = append(last.Partitions, described)
	}
	return topics
}

func (c *call) cordoned(dir string) bool {
	return config.Cordons(c.config.CordonedLogDirs, dir)
}

// alterReplicaLogDirs starts moves between this broker's directories (KIP-113).
func (c *call) alterReplicaLogDirs(req *kmsg.AlterReplicaLogDirsRequest) kmsg.Response {
	resp := kmsg.NewPtrAlterReplicaLogDirsResponse()
	refusal := c.authorize(kmsg.ACLOperationAlter, clusterResource())
	for _, dir := range req.Dirs {
		for _, t := range dir.Topics {
			answer := kmsg.AlterReplicaLogDirsResponseTopic{Topic: t.Topic}
			for _, index := range t.Partitions {
				err := refusal
				if err == nil {
					err = c.moveReplica(c.image.Topic(t.Topic), index, dir.Dir)
				}
				answer.Partitions = append(answer.Partitions,
					kmsg.AlterReplicaLogDirsResponseTopicPartition{Partition: index, ErrorCode: errcode.Of(err)})
			}
			resp.Topics = append(resp.Topics, answer)
		}
	}
	return resp
}

func (c *call) moveReplica(t *metadata.Topic, index int32, dir string) error {
	if t.Partition(index) == nil {
		return kerr.UnknownTopicOrPartition
	}
	if path, err := c.Store.FindDir(dir); err == nil && c.cordoned(path) {
		return kerr.InvalidReplicaAssignment
	}
	p, err := c.Replicas.Partition(t.ID, index)
	if errors.Is(err, kerr.NotLeaderForPartition) {
		return kerr.ReplicaNotAvailable // tools retry this until a reassignment has brought the replica here
	} else if err != nil {
		return err
	}
	return p.MoveTo(dir)
}
