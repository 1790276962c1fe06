package ops

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/config"
)

// Resource is something with settings. The broker with no name stands for the cluster's defaults.
type Resource struct {
	Type kmsg.ConfigResourceType
	Name string
}

func (r Resource) String() string {
	if r.Name == "" {
		return "the brokers' defaults"
	}
	return strings.TrimSuffix(strings.ToLower(r.Type.String()), "_config") + " " + r.Name
}

// BrokerResource returns the resource of one broker's own settings.
func BrokerResource(id int32) Resource {
	return Resource{kmsg.ConfigResourceTypeBroker, strconv.Itoa(int(id))}
}

// GroupResource returns the resource of a group's settings.
func GroupResource(id string) Resource { return Resource{kmsg.ConfigResourceTypeGroupConfig, id} }

// ConfiguredGroups returns, in order, the ids of the groups that have settings of their
// own. Kafka before 4.1 cannot list them, and seems to have none.
func (c *Client) ConfiguredGroups(ctx context.Context) ([]string, error) {
	return c.Configured(ctx, kmsg.ConfigResourceTypeGroupConfig)
}

// Configured is ConfiguredGroups for groups or for subscriptions to client metrics.
func (c *Client) Configured(ctx context.Context, kind kmsg.ConfigResourceType) (ids []string, err error) {
	req := &kmsg.ListConfigResourcesRequest{ResourceTypes: []int8{int8(kind)}}
	if version, served := c.versions.LookupMaxKeyVersion(req.Key()); !served || version < 1 && kind != kmsg.ConfigResourceTypeClientMetrics {
		return nil, nil
	}
	resp, err := req.RequestWith(ctx, c.Any)
	if err != nil {
		return nil, err
	}
	for _, r := range resp.ConfigResources {
		ids = append(ids, r.Name)
	}
	slices.Sort(ids)
	return ids, ReplyError(resp.ErrorCode, nil)
}

// owner returns the broker that a resource belongs to, if it does to one.
func (r Resource) owner() (id int32, ok bool) {
	n, err := strconv.ParseInt(r.Name, 10, 32)
	return int32(n), err == nil && (r.Type == kmsg.ConfigResourceTypeBroker || r.Type == kmsg.ConfigResourceTypeBrokerLogger)
}

// Edits holds new values by resource and key. Nil deletes a key.
type Edits map[Resource]map[string]*string

// AlterConfigs makes each resource's edits, all or none.
func (c *Client) AlterConfigs(ctx context.Context, edits Edits) error {
	var errs []error
	for chunk := range slices.Chunk(slices.Collect(maps.Keys(edits)), TopicsPerRequest) {
		rejections, err := alterAt(ctx, c.Any, edits, false, chunk...)
		if err != nil {
			return err
		}
		for r, rejection := range rejections {
			// Kafka takes a broker's settings only at that broker. Tidemark takes them
			// anywhere, so also for one that is down, except for its log levels.
			if id, owned := r.owner(); owned && errors.Is(rejection, kerr.InvalidRequest) {
				if again, err := alterAt(ctx, c.broker(id), edits, false, r); err == nil {
					rejection = again[r]
				}
			}
			if rejection != nil {
				errs = append(errs, fmt.Errorf("%s: %w", r, rejection))
			}
		}
	}
	return errors.Join(errs...)
}

// ValidateConfigs returns why AlterConfigs would refuse one resource's edits. It changes nothing.
func (c *Client) ValidateConfigs(ctx context.Context, r Resource, edits map[string]*string) error {
	rejections, err := alterAt(ctx, c.Any, Edits{r: edits}, true, r)
	return errors.Join(err, rejections[r])
}

func alterAt(ctx context.Context, to kmsg.Requestor, edits Edits, validateOnly bool, resources ...Resource) (rejections map[Resource]error, err error) {
	req := kmsg.NewPtrIncrementalAlterConfigsRequest()
	req.ValidateOnly = validateOnly
	for _, r := range resources {
		asked := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: r.Type, ResourceName: r.Name}
		for _, key := range slices.Sorted(maps.Keys(edits[r])) {
			edit := kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: key, Op: kmsg.IncrementalAlterConfigOpSet, Value: edits[r][key]}
			if edit.Value == nil {
				edit.Op = kmsg.IncrementalAlterConfigOpDelete
			}
			asked.Configs = append(asked.Configs, edit)
		}
		req.Resources = append(req.Resources, asked)
	}
	resp, err := req.RequestWith(ctx, to)
	rejections = make(map[Resource]error)
	for _, r := range deref(resp).Resources {
		rejections[Resource{r.ResourceType, r.ResourceName}] = ReplyError(r.ErrorCode, r.ErrorMessage)
	}
	return rejections, err
}

// DescribeConfigs returns all of a resource's settings by name, with their synonyms.
func (c *Client) DescribeConfigs(ctx context.Context, r Resource) ([]kmsg.DescribeConfigsResponseResourceConfig, error) {
	to := c.Any
	if id, owned := r.owner(); owned {
		to = c.broker(id)
	}
	req := &kmsg.DescribeConfigsRequest{IncludeSynonyms: true, Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: r.Type, ResourceName: r.Name}}}
	req.UnknownTags.Set(config.OwnKeysTag, nil)
	resp, err := req.RequestWith(ctx, to)
	var entries []kmsg.DescribeConfigsResponseResourceConfig
	for _, described := range deref(resp).Resources {
		entries, err = described.Configs, ReplyError(described.ErrorCode, described.ErrorMessage)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", r, err)
	}
	slices.SortFunc(entries, func(a, b kmsg.DescribeConfigsResponseResourceConfig) int { return strings.Compare(a.Name, b.Name) })
	return entries, nil
}
