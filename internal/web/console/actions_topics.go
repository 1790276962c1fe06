package console

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/admin/ops"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/web"
)

const topicType = kmsg.ACLResourceTypeTopic

// onTopic permits an action on the topic that the request names.
func onTopic(op kmsg.ACLOperation) func(*request) error {
	return func(r *request) error {
		t, err := r.topic()
		if err != nil {
			return err
		}
		if t.Internal() || t.Name == metadata.SchemasTopic {
			return web.Errorf(http.StatusForbidden, "The console does not change %s, which the cluster itself depends on.", t.Name)
		}
		return r.require(op, topicType, t.Name)
	}
}

func (r *request) mayCreateTopics() error {
	if r.AllowsOnCluster(kmsg.ACLOperationCreate) || r.Guard.AllowsAny(&r.Identity, kmsg.ACLOperationCreate, topicType) {
		return nil
	}
	return web.Errorf(http.StatusForbidden, "%s lacks the right to Create any topic.", r.Identity.Principal)
}

type pair struct{ key, value string }

// pairs reads a field that has key=value on each line.
func (f form) pairs(name string) (pairs []pair, err error) {
	for line := range strings.Lines(f.Fields[name]) {
		key, value, found := strings.Cut(line, "=")
		if key = strings.TrimSpace(key); found && key != "" {
			pairs = append(pairs, pair{key, strings.TrimSpace(value)})
		} else if found || key != "" {
			return nil, badInput("Write the %s as key=value, one on a line. %.60q is not.", name, strings.TrimSpace(line))
		}
	}
	return pairs, nil
}

// count reads a field that holds a number from least up, and is -1 if it is empty.
func (f form) count(name string, least int64, bits int) (int64, error) {
	if f.text(name) == "" {
		return -1, nil
	}
	n, err := strconv.ParseInt(f.text(name), 10, bits)
	if err != nil || n < least {
		return 0, badInput("The %s must be a whole number from %d to %d.", name, least, uint64(1)<<(bits-1)-1)
	}
	return n, nil
}

func numberFlag(name string, n int64) string {
	if n < 0 {
		return ""
	}
	return flag(name, strconv.FormatInt(n, 10))
}

// maySet guards the setting with which a topic takes on another's records, as the brokers do.
func (r *request) maySet(key string) error {
	if key == config.RestoreKey {
		return r.require(kmsg.ACLOperationAlter, kmsg.ACLResourceTypeCluster, "kafka-cluster")
	}
	return nil
}

func (r *request) createTopic(ctx context.Context, f form) (o outcome, err error) {
	name := f.text("name")
	if name == "" {
		return o, badInput("Give the topic a name.")
	}
	if !r.AllowsOnCluster(kmsg.ACLOperationCreate) {
		if err := r.require(kmsg.ACLOperationCreate, topicType, name); err != nil {
			return o, err
		}
	}
	partitions, partitionsErr := f.count("partitions", 1, 32)
	copies, copiesErr := f.count("copies", 1, 16)
	settings, err := f.pairs("settings")
	if err := errors.Join(partitionsErr, copiesErr, err); err != nil {
		return o, err
	}
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: int32(partitions), ReplicationFactor: int16(copies)}
	o.Command = "tidemark topics --create" + flag("topic", name) + numberFlag("partitions", partitions) + numberFlag("replication-factor", copies)
	for _, s := range settings {
		if err := r.maySet(s.key); err != nil {
			return o, err
		}
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: s.key, Value: &s.value})
		o.Command += flag("config", s.key+"="+s.value)
	}
	err = r.withClient(ctx, func(c *ops.Client) error { return c.CreateTopic(ctx, topic, !f.Confirmed) })
	if errors.Is(err, kerr.TopicAlreadyExists) {
		return o, web.Errorf(http.StatusConflict, "The topic %s exists already.", name)
	}
	if o.Summary = fmt.Sprintf("The topic %s can be created.", name); err == nil && f.Confirmed {
		o.Summary = fmt.Sprintf("The topic %s was created.", name)
		r.audit(kmsg.CreateTopics, topicType, name, "created")
	}
	return o, err
}

type changedSetting struct {
	Name string `json:"name"`
	Old  string `json:"old"`
	// New is nil for a return to the inherited value.
	New *string `json:"new"`
}

// settingsOf returns the values in force.
func (r *request) settingsOf(t *metadata.Topic) map[string]string {
	values := map[string]string{}
	for _, e := range r.snapshot.Config.DescribeTopic(t.Config, r.snapshot.Image.TopicMinISR(t)) {
		if e.Value != nil {
			values[e.Name] = *e.Value
		}
	}
	return values
}

// edits returns the new values, with nil for the keys to remove.
func (f form) edits() (map[string]*string, error) {
	settings, err := f.pairs("settings")
	edits := map[string]*string{}
	for _, s := range settings {
		edits[s.key] = &s.value
	}
	for _, key := range strings.Fields(strings.ReplaceAll(f.text("remove"), ",", " ")) {
		if edits[key] != nil {
			return nil, badInput("%s is both set and removed.", key)
		}
		edits[key] = nil
	}
	if err == nil && len(edits) == 0 {
		return nil, badInput("Give a setting to change or to remove.")
	}
	return edits, err
}

// riskOf says what a change of a setting can destroy, or is empty.
func riskOf(key string) string {
	has := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(key, word) })
	}
	switch {
	case has("retention", "cleanup", "compaction", "cleanable", "remote", "restore"):
		return key + " decides which records are kept. Those that the new value lets go are deleted for good, and changing it back does not restore them."
	case has("unclean", "insync", "flush"):
		return key + " decides whether acknowledged records outlive a failure."
	}
	return ""
}

func (r *request) changeSettings(ctx context.Context, f form) (o outcome, err error) {
	t, _ := r.topic()
	edits, err := f.edits()
	if err != nil {
		return o, err
	}
	keys, old := slices.Sorted(maps.Keys(edits)), r.settingsOf(t)
	if !r.mayOnTopic(kmsg.ACLOperationDescribeConfigs, t.Name) {
		clear(old)
	}
	var added, removed []string
	for _, key := range keys {
		if err := r.maySet(key); err != nil {
			return o, err
		}
		switch value := edits[key]; {
		case value == nil:
			removed = append(removed, key)
		case strings.Contains(*value, ","):
			added = append(added, key+"=["+*value+"]")
		default:
			added = append(added, key+"="+*value)
		}
		if o.Settings = append(o.Settings, changedSetting{key, old[key], edits[key]}); riskOf(key) != "" {
			o.Warnings = append(o.Warnings, riskOf(key))
		}
	}
	o.Command = "tidemark configs --alter --entity-type topics" + flag("entity-name", t.Name) +
		flag("add-config", strings.Join(added, ",")) + flag("delete-config", strings.Join(removed, ","))
	resource := ops.Resource{Type: kmsg.ConfigResourceTypeTopic, Name: t.Name}
	if o.Summary = fmt.Sprintf("These settings of %s would change.", t.Name); !f.Confirmed {
		return o, r.withClient(ctx, func(c *ops.Client) error { return c.ValidateConfigs(ctx, resource, edits) })
	}
	err = r.withClient(ctx, func(c *ops.Client) error { return c.AlterConfigs(ctx, ops.Edits{resource: edits}) })
	if o.Summary = fmt.Sprintf("The settings of %s were changed.", t.Name); err == nil {
		r.audit(kmsg.IncrementalAlterConfigs, topicType, t.Name, "changed "+strings.Join(keys, ", "))
	}
	return o, err
}

type position struct {
	Partition int32 `json:"partition"`
	Offset    int64 `json:"offset"`
}

func (r *request) writeRecord(ctx context.Context, f form) (o outcome, err error) {
	t, _ := r.topic()
	key, value := f.Fields["key"], f.Fields["value"]
	partition, partitionErr := f.count("partition", 0, 32)
	headers, err := f.pairs("headers")
	switch err := errors.Join(partitionErr, err); {
	case err != nil:
		return o, err
	case partition >= int64(t.NumPartitions()):
		return o, badInput("The partitions of %s are 0 to %d.", t.Name, t.NumPartitions()-1)
	case strings.ContainsAny(value, "\r\n"):
		return o, badInput("The value must be one line, as for `tidemark produce`.")
	}
	record := &kgo.Record{Topic: t.Name, Partition: int32(partition), Value: append([]byte{}, value...)}
	o.Command = `printf '%s\n' ` + quoted(value) + " | tidemark produce" + flag("topic", t.Name) + numberFlag("partition", partition) + flag("key", key)
	for _, h := range headers {
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: h.key, Value: []byte(h.value)})
		o.Command += flag("header", h.key+"="+h.value)
	}
	if key != "" {
		record.Key = []byte(key)
	}
	if key != "" && strings.Contains(r.settingsOf(t)["cleanup.policy"], "compact") {
		o.Warnings = []string{"The topic is compacted, so earlier records with this key will be deleted for good."}
	}
	if o.Summary = fmt.Sprintf("One record would be written to %s. It cannot be taken back.", t.Name); !f.Confirmed {
		return o, nil
	}
	options := []kgo.Opt{kgo.AllowIdempotentProduceCancellation()}
	if partition >= 0 {
		options = append(options, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	}
	err = r.withClient(ctx, func(c *ops.Client) error { return ops.WithHint(c.Kafka.ProduceSync(ctx, record).FirstErr()) }, options...)
	if err == nil {
		o.Record, o.Summary = &position{record.Partition, record.Offset}, fmt.Sprintf("The record was written to %s-%d, at offset %d.", t.Name, record.Partition, record.Offset)
		r.audit(kmsg.Produce, topicType, t.Name, fmt.Sprintf("wrote offset %d of partition %d", record.Offset, record.Partition))
	}
	return o, err
}
