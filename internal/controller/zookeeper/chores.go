package zookeeper

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/controller"
	"github.com/tidemark-log/tidemark/internal/controller/quorum"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

const (
	// movePoll is how often a plan's znode is brought up to date.
	movePoll = 200 * time.Millisecond
	// choreDelay is how long a chore rests after it has failed.
	choreDelay = 5 * time.Second
)

// chores returns the loops that act on what operators write to znodes. Each turns
// a znode into an ordinary request, and removes it once that is dealt with.
func (t *term) chores() []func() error {
	return []func() error{
		t.watchMoves,
		func() error { return follow(t.ctx, t.session.watch, electionPath, t.electLeaders) },
		func() error { return t.watchQueue(deletionsPath, t.deleteTopic) },
		func() error { return t.watchQueue(configChangesPath, t.changeConfig) },
	}
}

// persist keeps a chore going. No operator's znode can end the term.
func (t *term) persist(chore func() error) {
	for err := chore(); t.ctx.Err() == nil; err = chore() {
		t.Logger.Warn("A request in a znode could not be dealt with, and will be tried again.", "error", err)
		quorum.Sleep(t.ctx, choreDelay)
	}
}

// ask has the controller decide on a request, and waits for the commit.
func ask[Response kmsg.Response](t *term, request kmsg.Request) (response Response, err error) {
	request.SetVersion(request.MaxVersion())
	done := make(chan struct{})
	var reply any
	var refused error
	select {
	case t.errands <- quorum.Errand{Event: controller.Admin{Request: request}, Done: func(r any, err error) { reply, refused = r, err; close(done) }}:
	case <-t.ctx.Done():
	}
	select {
	case <-done:
		response, _ = reply.(Response)
		return response, refused
	case <-t.ctx.Done():
		return response, context.Cause(t.ctx)
	}
}

// reject logs why a znode, or a part of one, had no effect.
func (t *term) reject(path string, err error) {
	if err != nil && t.ctx.Err() == nil {
		t.Logger.Warn("A request in a znode was not carried out.", event.Controller.Attr(), "error", t.session.about(path, err))
	}
}

// failure makes an error of the two fields that a reply has for one.
func failure(subject string, code int16, message *string) error {
	switch {
	case code == 0 || code == kerr.ElectionNotNeeded.Code:
		return nil
	case message != nil:
		return fmt.Errorf("%s: %s", subject, *message)
	}
	return fmt.Errorf("%s: %w", subject, kerr.ErrorForCode(code))
}

// settle changes a znode that was read, unless an operator has done so since.
func (t *term) settle(o op) error {
	if err := t.write(t.ctx, o); !isConflict(err) {
		return err
	}
	return nil
}

func (t *term) electLeaders(<-chan zk.Event) error {
	z, err := t.session.get(t.ctx, electionPath)
	if err != nil || !z.exists() {
		return err
	}
	plan, err := decode[planDocument](z.data)
	if err == nil && len(plan.Partitions) > 0 {
		request := kmsg.NewPtrElectLeadersRequest()
		for _, e := range plan.Partitions {
			request.Topics = append(request.Topics, kmsg.ElectLeadersRequestTopic{Topic: e.Topic, Partitions: []int32{*e.Partition}})
		}
		var response *kmsg.ElectLeadersResponse
		if response, err = ask[*kmsg.ElectLeadersResponse](t, request); err == nil {
			for _, topic := range response.Topics {
				p := topic.Partitions[0]
				t.reject(electionPath, failure(fmt.Sprint(topic.Topic, "-", p.Partition), p.ErrorCode, p.ErrorMessage))
			}
		}
	}
	t.reject(electionPath, err)
	return t.settle(op{verb: remove, path: electionPath, version: z.Version})
}

// watchMoves starts the moves of a plan. As in Kafka, each leaves the znode when
// it ends, and the znode goes with the last.
func (t *term) watchMoves() error {
	var started zk.Stat // Of the znode as this loop last wrote it.
	return follow(t.ctx, t.session.watch, reassignPath, func(changed <-chan zk.Event) error {
		z, err := t.session.get(t.ctx, reassignPath)
		if err != nil || !z.exists() {
			return err
		}
		plan, err := decode[planDocument](z.data)
		if err != nil {
			plan.Partitions = nil
		} else if z.Czxid != started.Czxid || z.Version != started.Version {
			err = t.startMoves(plan)
		}
		t.reject(reassignPath, err)
		for {
			left := slices.DeleteFunc(slices.Clone(plan.Partitions), func(e planEntry) bool {
				p := t.image.Load().Topic(e.Topic).Partition(*e.Partition)
				return p == nil || !p.Moving() || !slices.Equal(p.Target(), e.Replicas)
			})
			if len(left) == 0 {
				return t.settle(op{verb: remove, path: reassignPath, version: z.Version})
			}
			if len(left) < len(plan.Partitions) {
				err := t.write(t.ctx, op{set, reassignPath, encode(planDocument{1, left}), z.Version})
				if err == nil {
					started = zk.Stat{Czxid: z.Czxid, Version: z.Version + 1}
				} else if !isConflict(err) {
					return err
				}
				return nil
			}
			select {
			case <-time.After(movePoll):
			case <-changed:
				return nil
			case <-t.ctx.Done():
				return nil
			}
		}
	})
}

func (t *term) startMoves(plan planDocument) error {
	request := kmsg.NewPtrAlterPartitionAssignmentsRequest()
	for _, e := range plan.Partitions {
		// No replicas at all would ask to cancel a move.
		move := kmsg.AlterPartitionAssignmentsRequestTopicPartition{Partition: *e.Partition, Replicas: append([]int32{}, e.Replicas...)}
		request.Topics = append(request.Topics, kmsg.AlterPartitionAssignmentsRequestTopic{
			Topic: e.Topic, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{move},
		})
	}
	response, err := ask[*kmsg.AlterPartitionAssignmentsResponse](t, request)
	if err != nil {
		return err
	}
	for _, topic := range response.Topics {
		p := topic.Partitions[0]
		t.reject(reassignPath, failure(fmt.Sprint(topic.Topic, "-", p.Partition), p.ErrorCode, p.ErrorMessage))
	}
	return nil
}

// watchQueue has each child of a znode handled, and then removes it.
func (t *term) watchQueue(parent string, handle func(name string, z znode) error) error {
	return follow(t.ctx, t.session.watchChildren, parent, func(<-chan zk.Event) error {
		names, err := t.session.children(t.ctx, parent)
		for _, name := range names {
			path := parent + "/" + name
			z, failed := t.session.get(t.ctx, path)
			if failed == nil && z.exists() {
				t.reject(path, handle(name, z))
				failed = t.removeTree(path)
			}
			err = errors.Join(err, failed)
		}
		return err
	})
}

func (t *term) deleteTopic(name string, marker znode) error {
	topic := t.image.Load().Topic(name)
	z, err := t.session.get(t.ctx, topicPath(name))
	if err != nil {
		return err
	}
	// A marker that outlived its topic must not take the next of that name.
	if topic == nil || !z.exists() || z.Czxid > marker.Czxid {
		return errors.New("there was no such topic")
	}
	response, err := ask[*kmsg.DeleteTopicsResponse](t, &kmsg.DeleteTopicsRequest{Topics: []kmsg.DeleteTopicsRequestTopic{{TopicID: topic.ID}}})
	if err != nil {
		return err
	}
	return failure(name, response.Topics[0].ErrorCode, response.Topics[0].ErrorMessage)
}

// changeConfig adopts settings that were written to their znode, or, if they are
// invalid, puts back those in force.
func (t *term) changeConfig(_ string, notice znode) error {
	change, err := decode[configChangeDocument](notice.data)
	if err != nil {
		return err
	}
	kind, name, _ := strings.Cut(change.Entity, "/")
	resource, known := brokerResource(name)
	if kind == "topics" {
		resource, known = metadata.TopicResource(name), t.image.Load().Topic(name) != nil
	}
	path := configPath(resource)
	if !known || path != "/config/"+change.Entity {
		return fmt.Errorf("%q is neither a topic nor a broker", change.Entity)
	}
	z, err := t.session.get(t.ctx, path)
	if err != nil || !z.exists() {
		return errors.Join(err, fmt.Errorf("%s cannot be read", path))
	}
	t.planning.Lock()
	t.planner.present[path] = true
	t.planning.Unlock()
	if err = t.adopt(resource, z.data); err == nil || t.ctx.Err() != nil {
		return err
	}
	return errors.Join(fmt.Errorf("%s is put back as it was: %w", path, err),
		t.settle(op{set, path, encode(describeConfig(t.image.Load().Config(resource))), z.Version}))
}

func (t *term) adopt(resource metadata.Resource, data []byte) error {
	d, err := decode[configDocument](data)
	if err != nil {
		return err
	}
	settings := kmsg.AlterConfigsRequestResource{ResourceType: resource.Type, ResourceName: resource.Name}
	for key, value := range d.Config {
		settings.Configs = append(settings.Configs, kmsg.AlterConfigsRequestResourceConfig{Name: key, Value: &value})
	}
	response, err := ask[*kmsg.AlterConfigsResponse](t, &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{settings}})
	if err != nil {
		return err
	}
	return failure("its settings are refused", response.Resources[0].ErrorCode, response.Resources[0].ErrorMessage)
}
