package service

import (
	"context"
	"errors"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/controller"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
	"github.com/tidemark-log/tidemark/internal/registry"
)

// createTopic is left until the first change, so that `tidemark mirror` can bring
// the topic from another cluster. With few brokers, it gains copies as more join.
func (s *Service) createTopic(ctx context.Context) error {
	topic := kmsg.CreateTopicsRequestTopic{Topic: metadata.SchemasTopic, NumPartitions: 1, ReplicationFactor: int16(controller.DefaultFactor(s.opts.Image()))}
	set := func(key, value string) {
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
	}
	set("cleanup.policy", "compact")
	set("max.message.bytes", "16777216")
	set(metadata.UncleanElectionKey, "false")
	if topic.ReplicationFactor < metadata.SafeFactor {
		set(config.AddReplicasKey, "true")
	}
	refusal, err := s.askToCreate(ctx, topic, false)
	if err != nil || errors.Is(refusal, kerr.TopicAlreadyExists) {
		return err
	}
	return refusal
}

// confirmNoTopic asks the controller, since another broker may have created the
// topic, and acknowledged a change, before this one has heard of it.
func (s *Service) confirmNoTopic() error {
	refusal, err := s.askToCreate(s.ctx, kmsg.CreateTopicsRequestTopic{Topic: metadata.SchemasTopic, NumPartitions: 1, ReplicationFactor: 1}, true)
	if code, _ := errors.AsType[*kerr.Error](refusal); code != nil && (code == kerr.TopicAlreadyExists || code.Retriable) {
		return refusal
	}
	return err
}

func (s *Service) askToCreate(ctx context.Context, topic kmsg.CreateTopicsRequestTopic, validateOnly bool) (refusal, err error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	req := kmsg.NewPtrCreateTopicsRequest()
	req.Version, req.ValidateOnly, req.Topics = req.MaxVersion(), validateOnly, []kmsg.CreateTopicsRequestTopic{topic}
	resp, err := s.opts.Controller(ctx, req)
	if created, ok := resp.(*kmsg.CreateTopicsResponse); ok && err == nil && len(created.Topics) == 1 {
		return errcode.FromReply(created.Topics[0].ErrorCode, created.Topics[0].ErrorMessage), nil
	}
	return nil, errors.Join(errors.New("no controller has answered"), err)
}

// checkTopic refuses changes to a topic that is being mirrored or restored, or that would lose them.
func checkTopic(image *metadata.Image) error {
	t := image.Topic(metadata.SchemasTopic)
	if t == nil {
		return registry.Errorf(registry.StoreFailed, "The topic %s has just been deleted.", metadata.SchemasTopic)
	}
	restore, _ := config.ParseRestore(t.Config[config.RestoreKey])
	switch mirror, _ := config.ParseMirror(t.Config[config.MirrorKey]); {
	case mirror.Guarded():
		return registry.Errorf(registry.NotPermitted, "The topic %s is being mirrored, so the registry takes changes only after `tidemark mirror --cut-over`.", t.Name)
	case restore.Adopting():
		return registry.Errorf(registry.NotPermitted, "The topic %s is being restored, so the registry takes changes only once `tidemark restore` has finished.", t.Name)
	case strings.TrimSpace(t.Config["cleanup.policy"]) != "compact":
		return registry.Errorf(registry.StoreFailed, "The topic %s could lose schemas. Set its cleanup.policy to compact.", t.Name)
	case t.NumPartitions() != 1:
		return registry.Errorf(registry.StoreFailed, "The topic %s has %d partitions, and the registry needs it to have one.", t.Name, t.NumPartitions())
	}
	return nil
}
