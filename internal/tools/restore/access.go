package restore

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/admin/ops"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// planAccess plans all that belongs to the cluster and not to a topic. What the target has stays.
func (p *Plan) planAccess(ctx context.Context) error {
	if len(p.opts.Topics) > 0 {
		return skippable(ACLs, p.checkTopicACLs(ctx))
	}
	plans := map[string]func(context.Context) error{Settings: p.planSettings, Users: p.planUsers, ACLs: p.planACLs, Quotas: p.planQuotas}
	// ACLs come last, since they may take rights from whoever restores.
	for _, part := range []string{Settings, Users, Quotas, ACLs} {
		if p.skips(part) {
			continue
		}
		if err := plans[part](ctx); err != nil {
			return skippable(part, err)
		}
	}
	return nil
}

func skippable(part string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the %s cannot be restored, and --skip %[1]s goes on without them: %w", part, err)
}

func (p *Plan) add(part string, count int, step func(context.Context) error) {
	p.Adds[part] += count
	p.steps = append(p.steps, func(ctx context.Context) error { return skippable(part, step(ctx)) })
}

func (p *Plan) planSettings(ctx context.Context) error {
	for _, s := range p.backup.Settings {
		resource, lacking := ops.Resource{Type: kmsg.ConfigResourceType(s.Type), Name: s.Name}, map[string]*string{}
		for key, value := range s.Configs {
			if !transient(key) {
				lacking[key] = &value
			}
		}
		if p.opts.To != nil {
			entries, err := p.opts.To.DescribeConfigs(ctx, resource)
			if err != nil {
				return err
			}
			for _, e := range entries {
				if e.Source != kmsg.ConfigSourceDefaultConfig && e.Source != kmsg.ConfigSourceStaticBrokerConfig {
					delete(lacking, e.Name)
				}
			}
		}
		p.spareOwnTopics(resource, lacking)
		if len(lacking) > 0 {
			p.add(Settings, len(lacking), func(ctx context.Context) error { return p.opts.To.AlterConfigs(ctx, ops.Edits{resource: lacking}) })
		}
	}
	return nil
}

// spareOwnTopics leaves out the brokers' defaults that could delete records of the topics that the target
// has already. The restored topics get those as settings of their own, where they keep more.
func (p *Plan) spareOwnTopics(resource ops.Resource, settings map[string]*string) {
	if resource.Type != kmsg.ConfigResourceTypeBroker || p.opts.View == nil {
		return
	}
	restored := map[string]bool{}
	for _, t := range p.inState(Unfinished, Restored) {
		restored[t.Name] = true
	}
	for _, t := range p.opts.View.Topics {
		if t.Internal || restored[t.Name] {
			continue
		}
		for _, key := range slices.Sorted(maps.Keys(settings)) {
			if strings.Contains(key, "retention") || key == "log.cleanup.policy" {
				p.note("The brokers' default %s=%s is left out, since it would also apply to the target's own topics, such as %s.", key, *settings[key], t.Name)
				delete(settings, key)
			}
		}
		return
	}
}

func (p *Plan) planUsers(ctx context.Context) (err error) {
	b := p.backup
	switch count := english.Plural(b.Credentials, "SCRAM credential", ""); {
	case b.Credentials == 0:
		return nil
	case b.Sealed == nil:
		p.note("The backup lacks %s, since the brokers had no %s. Set those users' passwords again.", count, config.RemoteEncryptionKey)
		return nil
	case p.opts.Key == "":
		p.refuse("The backup has %s, encrypted. Give the brokers' %s with --key-file, or add --skip users.", count, config.RemoteEncryptionKey)
		return nil
	}
	credentials, err := b.Sealed.Open(p.opts.Key)
	var existing []ops.Credential
	if err == nil && p.opts.To != nil {
		existing, err = p.opts.To.Credentials(ctx)
	}
	has := map[[2]string]bool{}
	for _, c := range existing {
		has[[2]string{c.User, c.Mechanism}] = true
	}
	for _, c := range credentials {
		if metadata.ScramKeySize(c.Mechanism) > 0 && !has[[2]string{c.User, ops.Mechanisms()[c.Mechanism-1]}] {
			p.add(Users, 1, func(ctx context.Context) error { return p.opts.To.ImportCredential(ctx, c) })
		}
	}
	return err
}

func (p *Plan) planQuotas(ctx context.Context) (err error) {
	var existing []ops.Quota
	if len(p.backup.Quotas) > 0 && p.opts.To != nil {
		existing, err = p.opts.To.Quotas(ctx)
	}
	for _, stored := range p.backup.Quotas {
		q := ops.Quota(stored)
		if _, found := slices.BinarySearchFunc(existing, q.Who(), func(e ops.Quota, who string) int { return strings.Compare(e.Who(), who) }); !found {
			p.add(Quotas, 1, func(ctx context.Context) error { return p.opts.To.AlterQuota(ctx, q) })
		}
	}
	return err
}
