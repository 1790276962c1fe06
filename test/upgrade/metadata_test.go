//go:build upgrade

package upgrade

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

// createTopic is safe to repeat, as it must be while a controller is being replaced.
func (c *cluster) createTopic(name string, partitions int32, factor int16, settings ...string) {
	c.t.Helper()
	c.eventually(func(ctx context.Context) error {
		if _, err := c.admin.CreateTopic(ctx, partitions, factor, testkit.TopicSettings(settings...), name); !errors.Is(err, kerr.TopicAlreadyExists) {
			return err
		}
		return nil
	})
}

// addMetadata has whichever release is the controller store one of each thing,
// all with the same name. The topic is the second of that name. It returns
// the lines that describe must list from then on.
func (c *cluster) addMetadata(name string, number int) []string {
	c.t.Helper()
	c.createTopic(name, 2, 2)
	c.eventually(func(ctx context.Context) error { _, err := c.admin.DeleteTopic(ctx, name); return err })
	c.createTopic(name, 1, 2)
	c.eventually(func(ctx context.Context) error {
		altered, err := c.admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: "retention.bytes", Value: new(fmt.Sprint(number))}}, name)
		if err != nil {
			return err
		}
		return altered[0].Err
	})
	c.eventually(func(ctx context.Context) error {
		acls, err := c.admin.CreateACLs(ctx, kadm.NewACLs().Topics(name).Allow("User:"+name).Operations(kadm.OpDescribe).ResourcePatternType(kadm.ACLPatternLiteral))
		if err != nil || acls[0].Err != nil {
			return fmt.Errorf("ACL: %v: %w", acls, err)
		}
		users, err := c.admin.AlterUserSCRAMs(ctx, nil, []kadm.UpsertSCRAM{{User: name, Mechanism: kadm.ScramSha512, Iterations: 4096, Password: name}})
		if err := errors.Join(err, users.Error()); err != nil {
			return err
		}
		quotas, err := c.admin.AlterClientQuotas(ctx, []kadm.AlterClientQuotaEntry{{
			Entity: kadm.ClientQuotaEntity{{Type: "user", Name: &name}}, Ops: []kadm.AlterClientQuotaOp{{Key: "producer_byte_rate", Value: float64(number)}},
		}})
		if err != nil {
			return err
		}
		return quotas[0].Err
	})
	return []string{
		fmt.Sprintf("topic %s has 1 partitions of 2 copies", name), fmt.Sprintf("topic %s has retention.bytes=%d", name, number),
		fmt.Sprintf("User:%s may DESCRIBE %[1]s", name), fmt.Sprintf("user %s has [SCRAM-SHA-512=iterations=4096]", name),
		fmt.Sprintf("{user=%s} is held to [producer_byte_rate=%f]", name, float64(number)),
	}
}

// describe lists the cluster's metadata as sorted lines.
func (c *cluster) describe(ctx context.Context) ([]string, error) {
	var lines []string
	add := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	topics, err := c.admin.ListTopics(ctx)
	if err != nil {
		return nil, err
	}
	for _, t := range topics {
		add("topic %s has %d partitions of %d copies", t.Topic, len(t.Partitions), t.Partitions.NumReplicas())
		add("topic %s has id %s", t.Topic, t.ID)
	}
	configs, configsErr := c.admin.DescribeTopicConfigs(ctx, topics.Names()...)
	for _, t := range configs {
		for _, setting := range t.Configs {
			if setting.Source == kmsg.ConfigSourceDynamicTopicConfig || setting.Key == "max.message.bytes" || setting.Key == "min.insync.replicas" {
				add("topic %s has %s=%s", t.Name, setting.Key, setting.MaybeValue())
			}
		}
	}
	acls, aclsErr := c.admin.DescribeACLs(ctx, kadm.NewACLs().AnyResource().Allow().AllowHosts().Operations().ResourcePatternType(kadm.ACLPatternAny))
	for _, result := range acls {
		for _, acl := range result.Described {
			add("%s may %s %s", acl.Principal, acl.Operation, acl.Name)
		}
	}
	users, usersErr := c.admin.DescribeUserSCRAMs(ctx)
	for _, user := range users {
		add("user %s has %v", user.User, user.CredInfos)
	}
	quotas, quotasErr := c.admin.DescribeClientQuotas(ctx, false, nil)
	for _, quota := range quotas {
		add("%s is held to %s", quota.Entity, quota.Values)
	}
	slices.Sort(lines)
	return lines, errors.Join(configsErr, aclsErr, usersErr, quotasErr)
}

// holds waits until the metadata has all the lines, and returns all that it has.
func (c *cluster) holds(want []string) (got []string) {
	c.t.Helper()
	c.eventually(func(ctx context.Context) (err error) {
		if got, err = c.describe(ctx); err != nil {
			return err
		}
		if lost := slices.DeleteFunc(slices.Clone(want), func(line string) bool { return slices.Contains(got, line) }); len(lost) > 0 {
			return fmt.Errorf("the metadata lacks %q, and has:\n%s", lost, strings.Join(got, "\n"))
		}
		return nil
	})
	return got
}

// checkLogin shows that a stored password and ACL still let their user in, and no further.
func (c *cluster) checkLogin(user string) {
	c.t.Helper()
	client := must(kgo.NewClient(kgo.SeedBrokers(c.Addrs()...), loginAs(user, user)))(c.t)
	defer client.Close()
	if topics := must(kadm.NewClient(client).ListTopics(testkit.Context(c.t)))(c.t).Names(); !slices.Equal(topics, []string{user}) {
		c.t.Errorf("user %s sees the topics %v", user, topics)
	}
}
