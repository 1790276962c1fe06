package sim

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// operate does an operator's routine tasks until ctx ends. None may cost a record, so
// their outcomes do not matter. It returns the deletions that may yet take effect.
func (c *client) operate(ctx context.Context) (pendingDeletes [][16]byte) {
	recreate := func() {
		if topic := c.image().Topic(tempTopic); topic != nil {
			c.timeline.note("topic-deletion", "the operator deletes %s and creates it again", tempTopic)
			if c.deleteTopic(topic.ID) != nil {
				pendingDeletes = append(pendingDeletes, topic.ID)
			}
		}
		_ = c.tryCreate(c.plan.topic(tempTopic))
	}
	chores := []func(){c.electPreferred, c.reassign, c.reassign, c.cancelMoves, recreate, c.trim, c.moveDirectory}
	for ctx.Err() == nil {
		if c.idle(ctx, 12*time.Second); c.rng.IntN(2) == 0 && ctx.Err() == nil {
			pick(c.rng, chores)()
		}
	}
	return pendingDeletes
}

// restoreTemp leaves tempTopic in place for good. It sees deletions through first,
// as a late one would take away a topic that was found to exist.
func (c *client) restoreTemp(pendingDeletes [][16]byte) {
	for _, id := range pendingDeletes {
		c.await("topic "+tempTopic+" could not be deleted", func() error {
			if err := c.deleteTopic(id); !errors.Is(err, kerr.UnknownTopicID) {
				return err
			}
			return nil
		})
	}
	c.create(c.plan.topic(tempTopic))
}

func (c *client) request(version int16, request kmsg.Request) {
	_, _ = ask[kmsg.Response](c, c.anyBroker(), version, request)
}

func (c *client) anyPartition() (*metadata.Topic, int32) {
	topics := slices.Collect(c.image().Topics())
	if len(topics) == 0 {
		return nil, 0
	}
	topic := pick(c.rng, topics)
	return topic, c.rng.Int32N(topic.NumPartitions())
}

func (c *client) electPreferred() {
	c.timeline.note("preferred-election", "the operator asks for preferred leaders")
	c.request(2, kmsg.NewPtrElectLeadersRequest())
}

func (c *client) reassign() {
	topic, index := c.anyPartition()
	if topic == nil {
		return
	}
	replicas := shuffled(c.rng, c.plan.brokers)
	replicas = replicas[:min(len(replicas), factor+c.rng.IntN(4)/3)]
	c.timeline.note("reassignment", "the operator moves %s-%d to %v", topic.Name, index, replicas)
	c.assign(topic.Name, index, replicas)
}

func (c *client) cancelMoves() {
	for topic := range c.image().Topics() {
		for index, p := range topic.Partitions() {
			if p.Moving() {
				c.timeline.note("cancelled-move", "the operator cancels the move of %s-%d", topic.Name, index)
				c.assign(topic.Name, index, nil)
			}
		}
	}
}

func (c *client) assign(topic string, index int32, replicas []int32) {
	request := kmsg.NewPtrAlterPartitionAssignmentsRequest()
	request.Topics = []kmsg.AlterPartitionAssignmentsRequestTopic{{
		Topic: topic, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Partition: index, Replicas: replicas}},
	}}
	c.request(0, request)
}

// deleteTopic deletes by id, so that a late copy of the request spares a new topic of that name.
func (c *client) deleteTopic(id [16]byte) error {
	response, err := ask[*kmsg.DeleteTopicsResponse](c, c.anyBroker(), 6,
		&kmsg.DeleteTopicsRequest{TimeoutMillis: millis(serverTimeout), Topics: []kmsg.DeleteTopicsRequestTopic{{TopicID: id}}})
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(response.Topics[0].ErrorCode)
}

func (c *client) trim() {
	r := newRoute(logTopic, 0)
	if c.resolve(r) != nil {
		return
	}
	end, err := c.listOffset(r, -1)
	if err != nil {
		return
	}
	_ = c.deleteRecords(r, min(end, c.rng.Int64N(end*5/4+1)))
}

func (c *client) deleteRecords(r *route, offset int64) error {
	c.timeline.note("trim", "the operator deletes %v below offset %d", r.partition(), offset)
	c.history.Trim(r.partition(), offset)
	response, err := ask[*kmsg.DeleteRecordsResponse](c, r.leader, 2, &kmsg.DeleteRecordsRequest{
		TimeoutMillis: millis(serverTimeout),
		Topics:        []kmsg.DeleteRecordsRequestTopic{{Topic: r.topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: offset}}}},
	})
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode)
}

// restoreBackups does what a broker asks for when its damaged log is the only
// one in sync, and reports whether any has asked.
func (w *world) restoreBackups() (asked bool) {
	for _, m := range w.machines {
		if len(m.flips) == 0 || !w.timeline.mentions(event.Damage, fmt.Sprintf("so broker %d keeps its damaged log", m.id)) || !w.leadsAlone(m.id) {
			continue
		}
		w.timeline.note("restored-backup", "the operator restores %s's damaged files", m.host)
		m.stop()
		for _, f := range m.flips {
			for _, dir := range w.plan.logDirs { // The log may have moved.
				name := path.Join(dir, path.Base(path.Dir(f.path)), path.Base(f.path))
				if data, _ := vfs.ReadFile(m.disk, name); f.bit/8 < int64(len(data)) && data[f.bit/8] == f.result {
					_ = m.disk.FlipBit(name, f.bit) // It has just been read.
				}
			}
		}
		m.flips, asked = nil, true
	}
	return asked
}

func (w *world) leadsAlone(id int32) bool {
	for topic := range w.image().Topics() {
		for _, p := range topic.Partitions() {
			if slices.Equal(p.ISR, []int32{id}) {
				return true
			}
		}
	}
	return false
}

func (c *client) moveDirectory() {
	topic, index := c.anyPartition()
	if topic == nil || len(c.plan.logDirs) == 1 {
		return
	}
	c.moveLog(pick(c.rng, topic.Partition(index).Replicas), topic.Name, index, pick(c.rng, c.plan.logDirs))
}

func (c *client) moveLog(broker int32, topic string, index int32, dir string) {
	c.timeline.note("directory-move", "the operator moves broker %d's %s-%d to %s", broker, topic, index, dir)
	_, _ = ask[kmsg.Response](c, broker, 2, &kmsg.AlterReplicaLogDirsRequest{Dirs: []kmsg.AlterReplicaLogDirsRequestDir{{
		Dir: dir, Topics: []kmsg.AlterReplicaLogDirsRequestDirTopic{{Topic: topic, Partitions: []int32{index}}},
	}}})
}
