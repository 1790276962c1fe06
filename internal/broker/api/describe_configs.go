package api

import (
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

func (c *call) describeConfigs(req *kmsg.DescribeConfigsRequest) kmsg.Response {
	resp := kmsg.NewPtrDescribeConfigsResponse()
	answered := seenSet[metadata.Resource]{}
	ownKeys := false
	req.UnknownTags.Each(func(tag uint32, _ []byte) { ownKeys = ownKeys || tag == config.OwnKeysTag })
	for _, asked := range req.Resources {
		if answered.seen(metadata.Resource{Type: asked.ResourceType, Name: asked.ResourceName}) {
			continue
		}
		entries, err := c.configEntries(asked.ResourceType, asked.ResourceName)
		answer := kmsg.DescribeConfigsResponseResource{ResourceType: asked.ResourceType, ResourceName: asked.ResourceName}
		answer.ErrorCode, answer.ErrorMessage = errcode.Fields(err)
		for _, e := range entries {
			hidden := asked.ResourceType == kmsg.ConfigResourceTypeTopic && config.IsOwnKey(e.Name) && !ownKeys
			if len(asked.ConfigNames) == 0 && !hidden || slices.Contains(asked.ConfigNames, e.Name) {
				answer.Configs = append(answer.Configs, describeEntry(req, e))
			}
		}
		resp.Resources = append(resp.Resources, answer)
	}
	return resp
}

func (c *call) configEntries(kind kmsg.ConfigResourceType, name string) ([]config.Entry, error) {
	if kind == kmsg.ConfigResourceTypeTopic {
		t, err := c.topic(named(name), kmsg.ACLOperationDescribeConfigs)
		if err != nil {
			return nil, explainUnknown(named(name), err)
		}
		return c.config.DescribeTopic(t.Config, c.image.TopicMinISR(t)), nil
	}
	if err := c.authorize(kmsg.ACLOperationDescribeConfigs, configResource(kind, name)); err != nil {
		return nil, err
	}
	switch {
	case kind == kmsg.ConfigResourceTypeGroupConfig && name == "":
		return nil, errcode.New(kerr.InvalidRequest, "Group name must not be empty")
	case kind == kmsg.ConfigResourceTypeGroupConfig:
		return c.config.DescribeGroup(c.image.Config(metadata.GroupResource(name))), nil
	case kind == kmsg.ConfigResourceTypeBrokerLogger:
		return c.describeLoggers(name)
	case kind == kmsg.ConfigResourceTypeClientMetrics && name == "":
		return nil, errcode.New(kerr.InvalidRequest, "Client metrics subscription name must not be empty")
	case kind == kmsg.ConfigResourceTypeClientMetrics:
		return config.DescribeSubscription(c.image.Config(metadata.Resource{Type: kind, Name: name})), nil
	case kind != kmsg.ConfigResourceTypeBroker:
		return nil, errcode.New(kerr.InvalidRequest, "Resources of type %d have no settings.", kind)
	case name == "":
		return config.DescribeDefaults(c.image.Config(metadata.ClusterResource())), nil
	case name == strconv.Itoa(int(c.config.ID)):
		return c.config.DescribeBroker(), nil
	default:
		return nil, errcode.New(kerr.InvalidRequest, "This is node %d, not %q; ask that broker itself.", c.config.ID, name)
	}
}

// configResource is what ACLs protect a resource's settings as.
func configResource(kind kmsg.ConfigResourceType, name string) resource {
	switch kind {
	case kmsg.ConfigResourceTypeTopic:
		return topicResource(name)
	case kmsg.ConfigResourceTypeGroupConfig:
		return groupResource(name)
	default:
		return clusterResource()
	}
}

func describeEntry(req *kmsg.DescribeConfigsRequest, e config.Entry) kmsg.DescribeConfigsResponseResourceConfig {
	described := kmsg.DescribeConfigsResponseResourceConfig{
		Name: e.Name, Value: e.Value, ReadOnly: e.ReadOnly, Source: e.Source, IsSensitive: e.Sensitive, ConfigType: e.Type,
	}
	if req.IncludeDocumentation {
		described.Documentation = &e.Doc
	}
	if req.IncludeSynonyms {
		for _, s := range e.Synonyms {
			described.ConfigSynonyms = append(described.ConfigSynonyms,
				kmsg.DescribeConfigsResponseResourceConfigConfigSynonym{Name: s.Name, Value: s.Value, Source: s.Source})
		}
	}
	return described
}

func (c *call) listConfigResources(req *kmsg.ListConfigResourcesRequest) kmsg.Response {
	resp := kmsg.NewPtrListConfigResourcesResponse()
	if resp.ErrorCode = errcode.Of(c.authorize(kmsg.ACLOperationDescribeConfigs, clusterResource())); resp.ErrorCode != 0 {
		return resp
	}
	kinds := slices.Compact(slices.Sorted(slices.Values(req.ResourceTypes)))
	if req.Version == 0 {
		kinds = []int8{int8(kmsg.ConfigResourceTypeClientMetrics)} // all that it could list
	}
	add := func(kind kmsg.ConfigResourceType, name string) {
		if len(kinds) == 0 || slices.Contains(kinds, int8(kind)) {
			resp.ConfigResources = append(resp.ConfigResources,
				kmsg.ListConfigResourcesResponseConfigResource{Name: name, Type: int8(kind)})
		}
	}
	for id := range c.image.Configured(kmsg.ConfigResourceTypeGroupConfig) {
		add(kmsg.ConfigResourceTypeGroupConfig, id)
	}
	for name := range c.image.Configured(kmsg.ConfigResourceTypeClientMetrics) {
		add(kmsg.ConfigResourceTypeClientMetrics, name)
	}
	for b := range c.image.Brokers() {
		add(kmsg.ConfigResourceTypeBrokerLogger, strconv.Itoa(int(b.ID)))
		add(kmsg.ConfigResourceTypeBroker, strconv.Itoa(int(b.ID)))
	}
	for t := range c.image.Topics() {
		add(kmsg.ConfigResourceTypeTopic, t.Name)
	}
	return resp
}
