package share

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/broker/replica"
	"github.com/tidemark-log/tidemark/internal/broker/share/inflight"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
	"github.com/tidemark-log/tidemark/internal/storage"
)

const (
	// parallelLetters bounds the batches of dead letters that a broker has in memory.
	parallelLetters = 8
	// The operator is told of letters that have not got through for stuckAfter, and again every stuckRepeat.
	stuckAfter, stuckRepeat = 5 * time.Second, 5 * time.Minute

	acceptsLettersKey = "errors.deadletterqueue.group.enable"
)

// writeLetters writes the dead letters (KIP-1191) of records whose failure is stored, and
// archives each only once its letter is committed. It gives up only when the partition is
// dropped, and then the next leader starts over. So a letter can be repeated, but not lost.
func (s *Service) writeLetters(p *partition, owed []inflight.Failed) {
	warnAt := time.Now().Add(stuckAfter)
	for len(owed) > 0 && p.checkLeader() == nil {
		_ = retry(s.ctx, func() (err error) { // It fails only when the service closes, which drops the partition.
			if p.checkLeader() != nil {
				return nil
			}
			if owed, err = s.writeSomeLetters(p, owed); err != nil && time.Now().After(warnAt) {
				warnAt = time.Now().Add(stuckRepeat)
				s.opts.Logger.Warn("A share group's failed records wait for their dead letters, and will hold up the partition.",
					"group", p.group.id, "topic", s.topicName(p.Key), "partition", p.Partition, "error", err)
			}
			s.queue(p) // It stores the progress, or finds out that the group has been reset or deleted.
			return err
		})
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	p.writingLetters = false
	s.queueLocked(p)
}

func (s *Service) topicName(key Key) string {
	if t := s.image().TopicByID(key.Topic); t != nil {
		return t.Name
	}
	return metadata.FormatID(key.Topic)
}

// writeSomeLetters writes one batch, and returns what is still owed.
func (s *Service) writeSomeLetters(p *partition, owed []inflight.Failed) ([]inflight.Failed, error) {
	settings, end := s.settings(p.group).DeadLetters, owed[len(owed)-1].End
	if settings.Topic != "" {
		var err error
		if end, err = s.sendLetters(p, owed, settings); err != nil {
			return owed, err
		}
	}
	err := p.use(func(w *inflight.Window) { w.Archived(owed, end, settings.Topic != "") })
	for len(owed) > 0 && owed[0].End <= end {
		owed = owed[1:]
	}
	if len(owed) > 0 {
		owed[0].First = max(owed[0].First, end)
	}
	return owed, err
}

// sendLetters returns the offset below which the owed letters are committed.
func (s *Service) sendLetters(p *partition, owed []inflight.Failed, settings config.DeadLetters) (end int64, err error) {
	target, err := s.letterTopic(settings.Topic)
	if err != nil {
		return 0, err
	}
	select {
	case s.letterSlots <- struct{}{}:
		defer func() { <-s.letterSlots }()
	case <-s.ctx.Done():
		return 0, s.ctx.Err()
	}
	letters := letterBatch{topic: s.topicName(p.Key), partition: p.Partition, group: p.group.id, owed: owed, next: owed[0].First, now: time.Now().UnixMilli()}
	if settings.CopyRecord {
		err = letters.addCopies(p)
	} else {
		letters.addBare(owed[len(owed)-1].End)
	}
	if err != nil {
		return 0, err
	}
	req := letterRequest{Key{target.ID, p.Partition % target.NumPartitions()}, letters.builder.Build()}
	_, err = callBroker(s.ctx, s, target.Partition(req.Partition).Leader, apikey.WriteDeadLetters, s.appendLetters, req)
	return letters.next, err
}

// letterTopic returns the topic, if it may take dead letters, and creates it if the broker is set to.
func (s *Service) letterTopic(name string) (*metadata.Topic, error) {
	cfg, t := s.opts.Config(), s.image().Topic(name)
	if t == nil && cfg.Groups.DeadLetterAutoCreate {
		if err := s.createLetterTopic(name); err != nil {
			return nil, fmt.Errorf("creating the dead-letter topic %s: %w", name, err)
		}
		t = s.image().Topic(name)
	}
	if t == nil {
		return nil, fmt.Errorf("the dead-letter topic %s does not exist; create it with %s=true", name, acceptsLettersKey)
	}
	switch settings := cfg.Topic(t.Config); {
	case t.Internal() || t.Name == metadata.SchemasTopic:
		return nil, fmt.Errorf("%s is the cluster's own; choose another dead-letter topic", name)
	case !settings.AcceptsDeadLetters:
		return nil, fmt.Errorf("the topic %s does not take dead letters; set its %s=true", name, acceptsLettersKey)
	case settings.Compact:
		return nil, fmt.Errorf("compaction would delete dead letters from %s; set its cleanup.policy=delete", name)
	}
	return t, nil
}

func (s *Service) createLetterTopic(name string) error {
	timeout := s.opts.Config().ShareState.WriteTimeout
	ctx, cancel := context.WithTimeout(s.ctx, timeout)
	defer cancel()
	req := kmsg.NewPtrCreateTopicsRequest()
	req.Version, req.TimeoutMillis = req.MaxVersion(), int32(timeout.Milliseconds())
	req.Topics = []kmsg.CreateTopicsRequestTopic{{
		Topic: name, NumPartitions: -1, ReplicationFactor: -1,
		Configs: []kmsg.CreateTopicsRequestTopicConfig{
			{Name: acceptsLettersKey, Value: new(strconv.FormatBool(true))}, {Name: "cleanup.policy", Value: new("delete")},
		},
	}}
	reply, err := s.opts.Forward(ctx, req)
	if resp, ok := reply.(*kmsg.CreateTopicsResponse); err == nil && ok && len(resp.Topics) == 1 {
		err = errcode.FromReply(resp.Topics[0].ErrorCode, resp.Topics[0].ErrorMessage)
	}
	if errors.Is(err, kerr.TopicAlreadyExists) {
		return nil
	}
	return err
}

type letterRequest struct {
	Key
	Batch []byte
}

// appendLetters commits a batch of letters, as with acks=all. The topic's limit on a batch's size
// does not apply: a record that its own topic took must not hold up the queue for its letter's headers.
func (s *Service) appendLetters(ctx context.Context, req letterRequest) (none struct{}, err error) {
	log, err := s.opts.Replicas.Partition(req.Topic, req.Partition)
	if err != nil {
		return none, err
	}
	written, err := log.Append(replica.Write{Records: req.Batch, Acks: replica.AcksAll, Origin: storage.FromCoordinator, LeaderEpoch: replica.AnyEpoch})
	if err != nil {
		return none, err
	}
	log.CountWrite(int64(len(req.Batch)), written.Last-written.Base+1)
	outcome := make(chan error, 1)
	log.AwaitCommit(written, time.Now().Add(s.opts.Config().ShareState.WriteTimeout), func(err error) { outcome <- err })
	select {
	case err := <-outcome:
		return none, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}
