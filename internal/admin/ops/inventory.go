package ops

import (
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/config"
)

// Serves reports whether the brokers have an API at all.
func (c *Client) Serves(key kmsg.Key) bool { return c.serves(key) }

// AllACLs returns every ACL, in order.
func (c *Client) AllACLs(ctx context.Context) ([]ACL, error) {
	return c.FindACLs(ctx, []ACL{EveryACL(ACLResource{Type: kmsg.ACLResourceTypeAny, Pattern: kmsg.ACLResourcePatternTypeAny})})
}

// Describe names the ACL in a line.
func (a ACL) Describe() string {
	return fmt.Sprintf("%s %q from %s to %s %s %s %q", a.Permission, a.Principal, a.Host, a.Operation, a.Pattern, a.Type, a.Name)
}

// ACLsNotIn returns those of acls that others lacks.
func ACLsNotIn(others, acls []ACL) []ACL {
	has := make(map[ACL]bool, len(others))
	for _, a := range others {
		has[a] = true
	}
	return slices.DeleteFunc(slices.Clone(acls), func(a ACL) bool { return has[a] })
}

// ChangeACLs adds and removes ACLs in an order in which nobody has, even for a moment, a
// right that they have neither before nor after, or loses one that a new ACL gives.
func (c *Client) ChangeACLs(ctx context.Context, add, remove []ACL) error {
	only := func(acls []ACL, permission kmsg.ACLPermissionType) []ACL {
		return slices.DeleteFunc(slices.Clone(acls), func(a ACL) bool { return a.Permission != permission })
	}
	const perRequest, deny, allow = 1000, kmsg.ACLPermissionTypeDeny, kmsg.ACLPermissionTypeAllow
	for chunk := range slices.Chunk(slices.Concat(only(add, deny), only(add, allow)), perRequest) {
		if _, err := c.AddACLs(ctx, chunk); err != nil {
			return err
		}
	}
	for chunk := range slices.Chunk(slices.Concat(only(remove, allow), only(remove, deny)), perRequest) {
		if err := c.RemoveACLs(ctx, chunk); err != nil {
			return err
		}
	}
	return nil
}

// TopicSettings returns all settings of the topics by name, Tidemark's own too.
func (c *Client) TopicSettings(ctx context.Context, topics []string) (map[string][]kadm.Config, error) {
	settings := map[string][]kadm.Config{}
	for chunk := range slices.Chunk(topics, TopicsPerRequest) {
		req := kmsg.NewPtrDescribeConfigsRequest()
		req.UnknownTags.Set(config.OwnKeysTag, nil)
		for _, name := range chunk {
			req.Resources = append(req.Resources, kmsg.DescribeConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: name})
		}
		resp, err := req.RequestWith(ctx, c.Any)
		if err != nil {
			return nil, err
		}
		for _, r := range resp.Resources {
			if err := ReplyError(r.ErrorCode, r.ErrorMessage); err != nil {
				return nil, fmt.Errorf("topic %s: %w", r.ResourceName, err)
			}
			for _, entry := range r.Configs {
				settings[r.ResourceName] = append(settings[r.ResourceName], kadm.Config{Key: entry.Name, Value: entry.Value, Sensitive: entry.IsSensitive, Source: entry.Source})
			}
		}
	}
	return settings, nil
}
