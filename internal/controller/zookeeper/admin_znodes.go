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
	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/internal/controller"
	"github.com/tidemark-log/tidemark/internal/controller/quorum"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

const (
	// reassignmentPoll is how often a plan's znode is brought up to date.
	reassignmentPoll = 200 * time.Millisecond
	// watcherRetryDelay is the pause after a watcher has failed.
	watcherRetryDelay = 5 * time.Second
)

// adminWatchers returns the loops that act on what operators write to znodes. Each turns
// a znode into an ordinary request, and removes it once that is dealt with.
func (t *term) adminWatchers() []func() error {
	return []func() error{
		t.watchReassignments,
		func() error { return watchLoop(t.ctx, t.session.watch, electionPath, t.electLeaders) },
		func() error { return t.watchQueue(deletionsPath, t.deleteTopic) },
		func() error { return t.watchQueue(configChangesPath, t.changeConfig) },
	}
}

// keepWatching restarts a watcher that fails, so that no operator's znode can end the term.
func (t *term) keepWatching(watcher func() error) {
	for err := watcher(); t.ctx.Err() == nil; err = watcher() {
		t.Logger.Warn("A request in a znode could not be dealt with, and will be tried again.", "error", err)
		_ = wait.Sleep(t.ctx, watcherRetryDelay)
	}
}

// submit has the controller decide on a request, and waits for the commit.
func submit[Response kmsg.Response](t *term, request kmsg.Request) (response Response, err error) {
	request.SetVersion(request.MaxVersion())
	done := make(chan struct{})
	var reply any
	var refused error
	select {
	case t.events <- quorum.StoreEvent{Event: controller.Admin{Request: request}, Done: func(r any, err error) { reply, refused = r, err; close(done) }}:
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

// logRejected logs why a znode, or a part of one, had no effect.
func (t *term) logRejected(path string, err error) {
	if err != nil && t.ctx.Err() == nil {
		t.Logger.Warn("A request in a znode was not carried out.", event.Controller.Attr(), "error", t.session.annotate(path, err))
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

// writeIfUnchanged changes a znode that was read, unless an operator has done so since.
func (t *term) writeIfUnchanged(o op) error {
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
		if response, err = submit[*kmsg.ElectLeadersResponse](t, request); err == nil {
			for _, topic := range response.Topics {
				p := topic.Partitions[0]
				t.logRejected(electionPath, failure(fmt.Sprint(topic.Topic, "-", p.Partition), p.ErrorCode, p.ErrorMessage))
			}
		}
	}
	t.logRejected(electionPath, err)
	return t.writeIfUnchanged(op{verb: remove, path: electionPath, version: z.Version})
}

// watchReassignments starts the moves of a plan. As in Kafka, each leaves the znode when
// it ends, and the znode goes with the last.
func (t *term) watchReassignments() error {
	var started zk.Stat // Of the znode as this loop last wrote it.
	return watchLoop(t.ctx, t.session.watch, reassignPath, func(changed <-chan zk.Event) error {
		z, err := t.session.get(t.ctx, reassignPath)
		if err != nil || !z.exists() {
			return err
		}
		plan, err := decode[planDocument](z.data)
		if err != nil {
			plan.Partitions = nil
		} else if z.Czxid != started.Czxid || z.Version != started.Version {
			err = t.startReassignments(plan)
		}
		t.logRejected(reassignPath, err)
		for {
			left := slices.DeleteFunc(slices.Clone(plan.Partitions), func(e planEntry) bool {
				p := t.image.Load().Topic(e.Topic).Partition(*e.Partition)
				return p == nil || !p.Moving() || !slices.Equal(p.Target(), e.Replicas)
			})
			if len(left) == 0 {
				return t.writeIfUnchanged(op{verb: remove, path: reassignPath, version: z.Version})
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
			case <-time.After(reassignmentPoll):
			case <-changed:
				return nil
			case <-t.ctx.Done():
				return nil
			}
		}
	})
}

func (t *term) startReassignments(plan planDocument) error {
	request := kmsg.NewPtrAlterPartitionAssignmentsRequest()
	for _, e := range plan.Partitions {
		// No replicas at all would ask to cancel a move.
		move := kmsg.AlterPartitionAssignmentsRequestTopicPartition{Partition: *e.Partition, Replicas: append([]int32{}, e.Replicas...)}
		request.Topics = append(request.Topics, kmsg.AlterPartitionAssignmentsRequestTopic{
			Topic: e.Topic, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{move},
		})
	}
	response, err := submit[*kmsg.AlterPartitionAssignmentsResponse](t, request)
	if err != nil {
		return err
	}
	for _, topic := range response.Topics {
		p := topic.Partitions[0]
		t.logRejected(reassignPath, failure(fmt.Sprint(topic.Topic, "-", p.Partition), p.ErrorCode, p.ErrorMessage))
	}
	return nil
}

// watchQueue has each child of a znode handled, and then removes it.
func (t *term) watchQueue(parent string, handle func(name string, z znode) error) error {
	return watchLoop(t.ctx, t.session.watchChildren, parent, func(<-chan zk.Event) error {
		names, err := t.session.children(t.ctx, parent)
		for _, name := range names {
			path := parent + "/" + name
			z, failed := t.session.get(t.ctx, path)
			if failed == nil && z.exists() {
				t.logRejected(path, handle(name, z))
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
	response, err := submit[*kmsg.DeleteTopicsResponse](t, &kmsg.DeleteTopicsRequest{Topics: []kmsg.DeleteTopicsRequestTopic{{TopicID: topic.ID}}})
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
	if err = t.applyConfig(resource, z.data); err == nil || t.ctx.Err() != nil {
		return err
	}
	return errors.Join(fmt.Errorf("%s is put back as it was: %w", path, err),
		t.writeIfUnchanged(op{set, path, encode(describeConfig(t.image.Load().Config(resource))), z.Version}))
}

func (t *term) applyConfig(resource metadata.Resource, data []byte) error {
	d, err := decode[configDocument](data)
	if err != nil {
		return err
	}
	settings := kmsg.AlterConfigsRequestResource{ResourceType: resource.Type, ResourceName: resource.Name}
	for key, value := range d.Config {
		settings.Configs = append(settings.Configs, kmsg.AlterConfigsRequestResourceConfig{Name: key, Value: &value})
	}
	response, err := submit[*kmsg.AlterConfigsResponse](t, &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{settings}})
	if err != nil {
		return err
	}
	return failure("its settings are refused", response.Resources[0].ErrorCode, response.Resources[0].ErrorMessage)
}
