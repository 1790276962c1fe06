package api

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/errcode"
	"github.com/tidemark-log/tidemark/internal/storage"
)

func (c *call) describeLogDirs(req *kmsg.DescribeLogDirsRequest) kmsg.Response {
	resp := kmsg.NewPtrDescribeLogDirsResponse()
	if resp.ErrorCode = errcode.Of(c.require(kmsg.ACLOperationDescribe, theCluster())); resp.ErrorCode != 0 {
		return resp
	}
	asked := map[partitionRef]bool{}
	for _, t := range req.Topics {
		for _, index := range t.Partitions {
			asked[partitionRef{named(t.Topic), index}] = true
		}
	}
	cordoned := c.config.CordonedLogDirs
	for _, dir := range c.Store.Dirs() {
		answer := kmsg.NewDescribeLogDirsResponseDir()
		answer.Dir, answer.IsCordoned = dir.Path, slices.Contains(cordoned, dir.Path) || slices.Contains(cordoned, "*")
		if dir.Err != nil {
			answer.ErrorCode = kerr.KafkaStorageError.Code
		} else {
			answer.TotalBytes, answer.UsableBytes = dir.Usage.Total, dir.Usage.Free
			answer.Topics = describeLogs(slices.DeleteFunc(dir.Logs, func(l *storage.Log) bool {
				return req.Topics != nil && !asked[partitionRef{named(l.Name().Topic), l.Name().Partition}]
			}))
		}
		resp.Dirs = append(resp.Dirs, answer)
	}
	return resp
}

func describeLogs(logs []*storage.Log) (topics []kmsg.DescribeLogDirsResponseDirTopic) {
	slices.SortFunc(logs, func(a, b *storage.Log) int {
		return cmp.Or(cmp.Compare(a.Name().Topic, b.Name().Topic), cmp.Compare(a.Name().Partition, b.Name().Partition))
	})
	for _, l := range logs {
		name := l.Name()
		if len(topics) == 0 || topics[len(topics)-1].Topic != name.Topic {
			topics = append(topics, kmsg.DescribeLogDirsResponseDirTopic{Topic: name.Topic})
		}
		last := &topics[len(topics)-1]
		last.Partitions = append(last.Partitions,
			kmsg.DescribeLogDirsResponseDirTopicPartition{Partition: name.Partition, Size: l.Size()})
	}
	return topics
}

// alterReplicaLogDirs starts moves between this broker's directories.
func (c *call) alterReplicaLogDirs(req *kmsg.AlterReplicaLogDirsRequest) kmsg.Response {
	resp := kmsg.NewPtrAlterReplicaLogDirsResponse()
	refusal := c.require(kmsg.ACLOperationAlter, theCluster())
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
