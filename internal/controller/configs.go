package controller

import (
	"cmp"
	"fmt"
	"iter"
	"log/slog"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// maxSettingsBytes bounds one resource's settings, which are stored as a whole.
const maxSettingsBytes = 512 << 10

// configEdit is one resource's part of either kind of request.
type configEdit struct {
	resource metadata.Resource
	replace  bool // start from nothing, not from the current settings
	ops      []kmsg.IncrementalAlterConfigsRequestResourceConfig
}

func (d *decision) alterConfigs(req *kmsg.AlterConfigsRequest) kmsg.Response {
	edits := make([]configEdit, len(req.Resources))
	for i, r := range req.Resources {
		edits[i] = configEdit{resource: metadata.Resource{Type: r.ResourceType, Name: r.ResourceName}, replace: true}
		for _, c := range r.Configs {
			edits[i].ops = append(edits[i].ops, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: c.Name, Op: kmsg.IncrementalAlterConfigOpSet, Value: c.Value})
		}
	}
	resp := kmsg.NewPtrAlterConfigsResponse()
	for i, err := range d.editConfigs(edits, req.ValidateOnly) {
		result := kmsg.AlterConfigsResponseResource{ResourceType: edits[i].resource.Type, ResourceName: edits[i].resource.Name}
		result.ErrorCode, result.ErrorMessage = errcode.Fields(err)
		resp.Resources = append(resp.Resources, result)
	}
	return resp
}

func (d *decision) incrementalAlterConfigs(req *kmsg.IncrementalAlterConfigsRequest) kmsg.Response {
	edits := make([]configEdit, len(req.Resources))
	for i, r := range req.Resources {
		edits[i] = configEdit{resource: metadata.Resource{Type: r.ResourceType, Name: r.ResourceName}, ops: r.Configs}
	}
	resp := kmsg.NewPtrIncrementalAlterConfigsResponse()
	for i, err := range d.editConfigs(edits, req.ValidateOnly) {
		result := kmsg.IncrementalAlterConfigsResponseResource{ResourceType: edits[i].resource.Type, ResourceName: edits[i].resource.Name}
		result.ErrorCode, result.ErrorMessage = errcode.Fields(err)
		resp.Resources = append(resp.Resources, result)
	}
	return resp
}

// editConfigs returns each edit's error.
func (d *decision) editConfigs(edits []configEdit, validateOnly bool) []error {
	counts := occurrences(edits, func(e configEdit) metadata.Resource { return e.resource })
	errs := make([]error, len(edits))
	for i, edit := range inSteps(d, edits) {
		var settings map[string]string
		if counts[edit.resource] > 1 {
			errs[i] = errcode.New(kerr.InvalidRequest, "Each resource must appear at most once.")
		} else if settings, errs[i] = edit.result(d.image()); errs[i] == nil && edit.resource.Type == kmsg.ConfigResourceTypeTopic {
			errs[i] = d.checkTiering(edit.resource.Name, settings)
		}
		if errs[i] == nil && !validateOnly {
			before := d.image()
			d.setConfig(edit.resource, settings)
			if edit.resource.Type == kmsg.ConfigResourceTypeBroker {
				d.noteDisagreements(before, d.image())
			}
		}
	}
	return errs
}

// result returns the settings that the edit leads to, if they are valid.
func (e configEdit) result(image *metadata.Image) (map[string]string, error) {
	if err := checkResource(image, e.resource); err != nil {
		return nil, err
	}
	settings := map[string]string{}
	if !e.replace {
		maps.Copy(settings, image.Config(e.resource))
	}
	for _, key := range []string{config.MirrorKey, config.RestoreKey} {
		if state, ok := image.Config(e.resource)[key]; ok {
			settings[key] = state // A tool that rewrites all settings does not mean to end a mirror or a restore.
		}
	}
	seen := map[string]bool{}
	for _, op := range e.ops {
		if seen[op.Name] {
			return nil, errcode.New(kerr.InvalidRequest, "Error due to duplicate config keys")
		}
		seen[op.Name] = true
		if err := config.Patch(e.resource.Type, settings, op.Name, op.Op, op.Value); err != nil {
			return nil, err
		}
		// No reply could carry a longer string, so the resource could never be described again.
		if size := len(settings[op.Name]); op.Op == kmsg.IncrementalAlterConfigOpAppend && size > math.MaxInt16 {
			return nil, errcode.New(kerr.InvalidConfig, "%s would have %d bytes, more than the limit of %d. Append fewer items.", op.Name, size, math.MaxInt16)
		}
	}
	if e.resource.Type != kmsg.ConfigResourceTypeTopic {
		if image.Level() < metadata.Level2 && len(config.ListenerChanges(settings)) > 0 {
			return nil, errcode.New(kerr.InvalidRequest, "Changing listeners and TLS stores takes cluster level 2. Run `tidemark cluster-level raise` first.")
		}
		return settings, cmp.Or(CheckKeepsMinISR(image, e.resource, settings), CheckSettings(e.resource, settings),
			needLevel2(image, settings, slices.Concat(config.DeadLetterBrokerKeys(), config.AutoBalanceKeys(), config.BucketBrokerKeys())))
	}
	// Kafka's order: the name, the settings, and only then whether the topic exists.
	err := cmp.Or(metadata.CheckTopicName(e.resource.Name), CheckSettings(e.resource, settings), checkAddReplicas(image, e.resource.Name, settings), checkSchemaValidation(image, settings))
	if err == nil && image.Topic(e.resource.Name) == nil {
		err = errcode.New(kerr.UnknownTopicOrPartition, "The topic '%s' does not exist.", e.resource.Name)
	}
	return settings, err
}

func checkResource(image *metadata.Image, r metadata.Resource) error {
	switch {
	case r.Type == kmsg.ConfigResourceTypeTopic:
		if r.Name == "" {
			return errcode.New(kerr.InvalidRequest, "Name a topic: defaults for topics are settings of the brokers.")
		}
	case r.Type == kmsg.ConfigResourceTypeGroupConfig:
		return checkGroupResource(image, r)
	case r.Type == kmsg.ConfigResourceTypeClientMetrics:
		return checkSubscriptionResource(image, r)
	case r.Type == kmsg.ConfigResourceTypeBrokerLogger:
		return errcode.New(kerr.InvalidRequest, "Log levels change only by IncrementalAlterConfigs, sent to the node itself.")
	case r.Type != kmsg.ConfigResourceTypeBroker:
		return errcode.New(kerr.InvalidRequest, "Resources of type %d have no dynamic settings.", r.Type)
	case r.Name != "":
		id, err := strconv.ParseInt(r.Name, 10, 32)
		if err != nil || r != metadata.BrokerResource(int32(id)) {
			return errcode.New(kerr.InvalidRequest, "Node id must be an integer, but it is: %s", r.Name)
		}
		if image.Broker(int32(id)) == nil && image.Config(r) == nil {
			return errcode.New(kerr.BrokerIDNotRegistered, "No node with id %d found.", id)
		}
	}
	return nil
}

// CheckKeepsMinISR refuses settings that drop the cluster's stored min ISR, as
// Kafka does. At level 2 a stored 1 may go, since the default is never lower.
func CheckKeepsMinISR(image *metadata.Image, r metadata.Resource, settings map[string]string) error {
	_, kept := settings[metadata.MinISRKey]
	stored := metadata.MinISRIn(image.Config(r))
	if r != metadata.ClusterResource() || kept || stored == 0 || stored == 1 && image.Level() >= metadata.Level2 {
		return nil
	}
	return errcode.New(kerr.InvalidConfig, "Cluster-level %s cannot be removed while ELR is enabled.", metadata.MinISRKey)
}

// CheckSettings says why a resource may not have these settings, or is nil.
func CheckSettings(r metadata.Resource, settings map[string]string) error {
	size := 0
	for key, value := range settings {
		size += len(key) + len(value)
	}
	cluster := r == metadata.ClusterResource()
	switch _, hasMinISR := settings[metadata.MinISRKey]; {
	case size > maxSettingsBytes:
		return errcode.New(kerr.InvalidConfig, "The settings take %d bytes, more than the limit of %d.", size, maxSettingsBytes)
	case r.Type == kmsg.ConfigResourceTypeTopic:
		return config.ValidateTopic(settings)
	case r.Type == kmsg.ConfigResourceTypeGroupConfig:
		return checkGroupSettings(settings)
	case r.Type == kmsg.ConfigResourceTypeClientMetrics:
		_, err := config.ParseSubscription(settings)
		return err
	case !cluster && hasMinISR:
		return errcode.New(kerr.InvalidConfig, "Broker-level %s cannot be altered while ELR is enabled.", metadata.MinISRKey)
	}
	return config.ValidateBroker(settings, !cluster)
}

// brokerSetting returns the value that applies on a broker, or "" if that is
// only the built-in default. The key must be one of metadata.StatedKeys.
func brokerSetting(image *metadata.Image, id int32, key string) string {
	layers := []map[string]string{image.Config(metadata.BrokerResource(id)), image.Config(metadata.ClusterResource())}
	if b := image.Broker(id); b != nil {
		layers = append(layers, b.Stated)
	}
	for _, layer := range layers {
		if value, ok := layer[key]; ok {
			return value
		}
	}
	return ""
}

// setConfig replaces a resource's settings, and reconciles the partitions that a new
// min ISR or unclean election setting affects.
func (d *decision) setConfig(resource metadata.Resource, settings map[string]string) {
	before := d.image()
	old := before.Config(resource)
	if maps.Equal(old, settings) {
		return
	}
	record := &metadata.ConfigRecord{Resource: resource, Config: settings}
	if old[metadata.MinISRKey] == settings[metadata.MinISRKey] && old[metadata.UncleanElectionKey] == settings[metadata.UncleanElectionKey] {
		d.write(record)
		return
	}
	// A lower min ISR lets high watermarks move past the eligible replicas. Those leave
	// the ELR first, so that no prefix of the records shows them as complete.
	after, _ := before.Apply([]metadata.Record{record})
	for t := range topicsUnder(after, resource) {
		for index, p := range t.Partitions() {
			if len(p.ELR)+len(p.LastKnownELR) > 0 && len(p.ISR) >= after.MinISR(t, p) {
				c := newPartitionChange(before, before.TopicByID(t.ID), index, "its min ISR was lowered")
				c.ELR, c.LastKnownELR = nil, nil
				d.reconcile(c)
			}
		}
	}
	d.write(record)
	image := d.image()
	for t := range topicsUnder(image, resource) {
		for index, p := range t.Partitions() {
			if leaderless(p) || p.Moving() {
				d.reconcile(newPartitionChange(image, t, index, "its settings changed"))
			}
		}
	}
}

// topicsUnder yields the topics that a resource's settings can apply to.
func topicsUnder(image *metadata.Image, resource metadata.Resource) iter.Seq[*metadata.Topic] {
	if resource.Type == kmsg.ConfigResourceTypeTopic {
		return slices.Values([]*metadata.Topic{image.Topic(resource.Name)})
	}
	return image.Topics()
}

// noteDisagreements names the differences between brokers that a change brings.
func (d *decision) noteDisagreements(before, after *metadata.Image) {
	known := before.Disagreements()
	for _, found := range after.Disagreements() {
		if !slices.ContainsFunc(known, func(k config.Disagreement) bool { return k.String() == found.String() }) {
			d.note(event.Broker, slog.LevelWarn, fmt.Sprintf("Brokers differ in a setting that has one value across the cluster: %s.", found))
		}
	}
}

// checkSchemaValidation refuses its settings at level 1, where a leader may not know them.
func checkSchemaValidation(image *metadata.Image, settings map[string]string) error {
	return needLevel2(image, settings, config.SchemaValidationKeys())
}

// needLevel2 refuses the keys at level 1.
func needLevel2(image *metadata.Image, settings map[string]string, keys []string) error {
	if image.Level() >= metadata.Level2 {
		return nil
	}
	for _, key := range keys {
		if _, set := settings[key]; set {
			return errcode.New(kerr.InvalidConfig, "%s needs cluster level 2. Upgrade every node, and run: tidemark cluster-level raise", key)
		}
	}
	return nil
}
