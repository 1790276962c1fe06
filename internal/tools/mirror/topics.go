package mirror

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// topic is a topic of the source, and its copy.
type topic struct {
	name           string
	origin         string           // what state.Source must be
	source, target kadm.TopicDetail // the target has no partitions until it exists
	settings       []kadm.Config    // the target's
	state          config.Mirror
	partitions     []*partition
	uncopied       []string // names the settings that the target cannot have
}

// errChanging ends a round whose changes to the target have yet to show in its metadata.
var errChanging = errors.New("the target does not show the new topics and settings yet")

// where returns the topics that meet a condition, by name.
func (r *run) where(meets func(*topic) bool) []*topic {
	var topics []*topic
	for _, name := range slices.Sorted(maps.Keys(r.topics)) {
		if meets(r.topics[name]) {
			topics = append(topics, r.topics[name])
		}
	}
	return topics
}

func (r *run) inStage(stage string) []*topic {
	return r.where(func(t *topic) bool { return t.state.Stage == stage })
}

func (r *run) copying() []*topic { return r.inStage(config.MirrorCopying) }

func names(topics []*topic) (names []string) {
	for _, t := range topics {
		names = append(names, t.name)
	}
	return names
}

// alignTopics takes every selected topic as far as copying, with the source's partitions and settings.
func (r *run) alignTopics(ctx context.Context) error {
	if err := r.discover(ctx); err != nil {
		return err
	}
	if fresh := r.inStage(""); len(fresh) > 0 {
		return errors.Join(r.claim(ctx, fresh), errChanging)
	}
	if err := r.checkEmpty(ctx); err != nil {
		return err
	}
	guarded := r.where(func(t *topic) bool { return t.state.Guarded() })
	for _, t := range guarded {
		if text := t.missingReplicas(); text != "" {
			r.warn("%s", text)
		}
		if len(t.target.Partitions) < len(t.source.Partitions) {
			return errors.Join(wrap("add partitions to "+t.name, r.grow(ctx, t), ""), errChanging)
		}
	}
	// Settings come before records, which the target's own retention might delete.
	if err := r.copySettings(ctx, guarded); err != nil {
		return err
	}
	return r.advance(ctx, config.MirrorClaimed, config.MirrorCopying)
}

// grow gives a copy as many partitions as its source has, unless another run just did.
func (r *run) grow(ctx context.Context, t *topic) error {
	grown := kmsg.CreatePartitionsRequestTopic{Topic: t.name, Count: int32(len(t.source.Partitions))}
	grown.UnknownTags.Set(config.MirrorTag, nil)
	req := kmsg.CreatePartitionsRequest{TimeoutMillis: r.To.TimeoutMillis(), Topics: []kmsg.CreatePartitionsRequestTopic{grown}}
	resp, err := req.RequestWith(ctx, r.To.Kafka)
	if err != nil {
		return err
	}
	for _, result := range resp.Topics {
		if result.ErrorCode != kerr.InvalidPartitions.Code {
			err = errcode.FromReply(result.ErrorCode, result.ErrorMessage)
		}
	}
	return err
}

// discover reads the topics of both clusters, and refuses any that cannot be mirrored.
func (r *run) discover(ctx context.Context) error {
	source, err := r.from.Metadata(ctx)
	if err != nil {
		return wrap("list the source's topics", err, "")
	}
	target, err := r.to.Metadata(ctx)
	if err != nil {
		return wrap("list the target's topics", err, "")
	}
	if source.Cluster == target.Cluster {
		return permanent("the source and the target are the same cluster, %s", source.Cluster)
	}
	r.setBrokers(target)
	if err := r.choose(source); err != nil {
		return err
	}
	for _, t := range r.topics {
		if t.target = target.Topics[t.name]; t.target.Topic == "" {
			t.state, t.settings = config.Mirror{}, nil
		}
		t.listPartitions()
	}
	return r.readStates(ctx, r.where(func(t *topic) bool { return t.target.Topic != "" }))
}

func (r *run) setBrokers(target kadm.Metadata) {
	r.brokers = map[int32]string{}
	for _, b := range target.Brokers {
		r.brokers[b.NodeID] = net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port)))
	}
}

func (r *run) selectsAll() bool { return len(r.Topics) == 0 && r.Include == nil }

func (r *run) selects(name string) bool {
	return r.selectsAll() || slices.Contains(r.Topics, name) || r.Include != nil && r.Include.MatchString(name)
}

// choose brings r.topics in line with the source's.
func (r *run) choose(source kadm.Metadata) error {
	for _, name := range r.Topics {
		if t, ok := source.Topics[name]; !ok && len(r.topics) == 0 || t.IsInternal {
			return permanent("the source has no topic %q that can be mirrored", name)
		}
	}
	for name := range r.topics {
		if !source.Topics.Has(name) {
			r.warn("The source no longer has the topic %s. Its copy is left as it is.", name)
			delete(r.topics, name)
		}
	}
	for name, detail := range source.Topics {
		if detail.IsInternal || !r.selects(name) {
			continue
		}
		if detail.Err != nil {
			return wrap("the source's topic "+name, detail.Err, "")
		}
		if r.topics[name] == nil {
			r.topics[name] = &topic{name: name}
		}
		r.topics[name].source, r.topics[name].origin = detail, source.Cluster+"/"+metadata.FormatID(detail.ID)
	}
	switch {
	case len(r.topics) > 0:
		return nil
	case r.Include != nil:
		return permanent("no topic of the source matches --include, which must match the whole name")
	}
	return permanent("the source has no topic to mirror, or none that this user may see")
}

func (r *run) readStates(ctx context.Context, topics []*topic) error {
	settings, err := describe(ctx, r.To, "target", topics)
	if err != nil {
		return err
	}
	for _, t := range topics {
		t.settings = settings[t.name]
		state, _ := setting(t.settings, config.MirrorKey)
		if t.state, err = config.ParseMirror(state.MaybeValue()); err != nil {
			return permanentError{wrap("the target's topic "+t.name, err, "")}
		}
		switch have, want := len(t.target.Partitions), len(t.source.Partitions); {
		case t.state.Stage != "" && t.state.Source != t.origin:
			return permanent("the target's topic %s is a copy of another cluster's, or of an earlier topic of that name: delete it there, or leave it out", t.name)
		case have > want && t.state.Stage != config.MirrorDone:
			return permanent("the topic %s has %d partitions on the target and only %d on the source, so its keys would move: delete it there", t.name, have, want)
		}
	}
	return nil
}

func holdsData(topic string) error {
	return permanent("the target's topic %s holds other data: delete it there, or leave it out", topic)
}

// claim creates topics, or closes empty ones to producers. It changes nothing if any holds data.
func (r *run) claim(ctx context.Context, topics []*topic) error {
	if existing := slices.DeleteFunc(slices.Clone(topics), func(t *topic) bool { return t.target.Topic == "" }); len(existing) > 0 {
		ends, err := r.to.ListEndOffsets(ctx, names(existing)...)
		if err = errors.Join(err, ends.Error()); err != nil {
			return wrap("read the target's offsets", err, "")
		}
		for _, t := range existing {
			if slices.ContainsFunc(slices.Collect(maps.Values(ends[t.name])), func(o kadm.ListedOffset) bool { return o.Offset > 0 }) {
				return holdsData(t.name)
			}
		}
	}
	reserved, err := r.reserve(ctx)
	for _, t := range topics {
		state := config.Mirror{Stage: config.MirrorClaimed, FirstProducerID: reserved.First, Source: t.origin}
		if err == nil && t.target.Topic == "" {
			err = r.create(ctx, t, state)
		} else if err == nil {
			err = r.setState(ctx, t, state)
		}
	}
	return err
}

// reserve sets producer ids aside once, however many rounds it takes to claim the topics.
func (r *run) reserve(ctx context.Context) (apikey.ProducerIDRange, error) {
	if r.reserved != nil {
		return *r.reserved, nil
	}
	ctx, cancel := context.WithTimeout(ctx, importTimeout)
	defer cancel()
	var reserved apikey.ProducerIDRange
	err := errChanging
	for id := range r.brokers { // Any will do, and the next try takes another.
		err = wire.CallJSON(ctx, r.peer(link{noBroker, id}), apikey.ReserveProducerIDs, struct{}{}, &reserved)
		break
	}
	if err == nil {
		r.reserved = &reserved
	}
	return reserved, wrap("reserve producer ids on the target", err, "")
}

// create gives a copy as many replicas as its source has, or as the target gives a new
// topic if that is more. A target with too few brokers gets one on each.
func (r *run) create(ctx context.Context, t *topic, state config.Mirror) error {
	factor := replicationFactor(t.source)
	usual, err := r.to.ValidateCreateTopics(ctx, 1, -1, nil, t.name)
	if err != nil {
		return wrap("create the topic "+t.name, err, "")
	} else if answer := usual[t.name]; answer.Err == nil {
		factor = max(factor, int(answer.ReplicationFactor))
	}
	try := func(factor int) (kadm.CreateTopicResponse, error) {
		return r.to.CreateTopic(ctx, int32(len(t.source.Partitions)), int16(factor), map[string]*string{config.MirrorKey: new(state.String())}, t.name)
	}
	created, err := try(factor)
	if errors.Is(err, kerr.InvalidReplicationFactor) && factor > len(r.brokers) {
		created, err = try(len(r.brokers))
	}
	if errors.Is(err, kerr.TopicAlreadyExists) {
		return nil
	}
	return wrap("create the topic "+t.name, err, created.ErrMessage)
}

// replicationFactor goes by the partition with the fewest replicas, as one that is being moved has extra ones.
func replicationFactor(t kadm.TopicDetail) (factor int) {
	for _, p := range t.Partitions {
		if factor == 0 || len(p.Replicas) < factor {
			factor = len(p.Replicas)
		}
	}
	return factor
}

// checkEmpty returns nil once every leader of a claimed topic has closed its partition to
// producers, and found it empty. A topic that was written just before is given back as it was.
func (r *run) checkEmpty(ctx context.Context) error {
	claimed := r.inStage(config.MirrorClaimed)
	existing := slices.DeleteFunc(partitionsOf(claimed), func(p *partition) bool { return int(p.index) >= len(p.topic.target.Partitions) })
	if err := r.probe(ctx, existing); err != nil {
		return err
	}
	for _, p := range existing {
		if p.at.End > 0 {
			return errors.Join(r.setState(ctx, p.topic, config.Mirror{}), holdsData(p.topic.name))
		}
	}
	return nil
}

// advance takes the topics of one stage to the next.
func (r *run) advance(ctx context.Context, from, to string) error {
	for _, t := range r.inStage(from) {
		state := t.state
		state.Stage = to
		if err := r.setState(ctx, t, state); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) setState(ctx context.Context, t *topic, state config.Mirror) error {
	change := kadm.AlterConfig{Name: config.MirrorKey, Value: new(state.String())}
	if state.Stage == "" {
		change.Op = kadm.DeleteConfig
	}
	err := r.alter(ctx, t, []kadm.AlterConfig{change})
	if err == nil {
		t.state = state
	}
	return err
}

func (t *topic) listPartitions() {
	for i := len(t.partitions); i < len(t.source.Partitions); i++ {
		t.partitions = append(t.partitions, &partition{topic: t, index: int32(i), goal: unknown})
	}
}

func (p *partition) String() string { return fmt.Sprintf("%s-%d", p.topic.name, p.index) }
