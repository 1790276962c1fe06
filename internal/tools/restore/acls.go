package restore

import (
	"context"
	"errors"
	"slices"

	"github.com/dustin/go-humanize/english"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/admin/ops"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

func (p *Plan) sourceACLs() (acls []ops.ACL) {
	for _, a := range p.backup.ACLs {
		acls = append(acls, ops.ACL{
			ACLResource: ops.ACLResource{Type: a.Type, Name: a.Name, Pattern: a.Pattern},
			Principal:   a.Principal, Host: a.Host, Operation: a.Operation, Permission: a.Permission,
		})
	}
	return ops.SortedACLs(acls)
}

// targetACLs is for a backup that has ACLs. If ok is false, the plan has an obstacle or an error.
func (p *Plan) targetACLs(ctx context.Context) (acls []ops.ACL, ok bool, err error) {
	acls, err = p.opts.To.AllACLs(ctx)
	if errors.Is(err, kerr.SecurityDisabled) {
		p.refuse("The backup has ACLs, and the target has no authorizer, so anyone could read the records. Set %s, or add --skip acls.", config.AuthorizerKey)
		return nil, false, nil
	}
	return acls, err == nil, err
}

func (p *Plan) planACLs(ctx context.Context) error {
	acls := p.sourceACLs()
	if len(acls) > 0 && p.opts.To != nil {
		existing, ok, err := p.targetACLs(ctx)
		if !ok {
			return err
		}
		acls = ops.ACLsNotIn(existing, acls)
	}
	if len(acls) > 0 {
		p.add(ACLs, len(acls), func(ctx context.Context) error { return p.opts.To.ChangeACLs(ctx, acls, nil) })
	}
	return nil
}

// checkTopicACLs is for a restore of single topics, which adds no ACL. Another name, or another
// cluster, must not open their records unnoticed.
func (p *Plan) checkTopicACLs(ctx context.Context) error {
	source := p.sourceACLs()
	if len(source) == 0 || p.opts.To == nil || p.skips(ACLs) {
		return nil
	}
	target, ok, err := p.targetACLs(ctx)
	if !ok {
		return err
	}
	for _, t := range p.inState(New) {
		lacking := ops.ACLsNotIn(rulesOn(t.Name, target), rulesOn(t.source.Name, source))
		if denied := principals(lacking, kmsg.ACLPermissionTypeDeny); denied != "" {
			p.refuse("%s had ACLs that deny %s, and the target lacks them for %s. Add them with `tidemark acls`, or add --skip acls.", t.source.Name, denied, t.Name)
		}
		if allowed := principals(lacking, kmsg.ACLPermissionTypeAllow); allowed != "" {
			p.note("%s had ACLs for %s, and the target lacks them for %s. Its own ACLs and defaults decide who can read that.", t.source.Name, allowed, t.Name)
		}
	}
	return nil
}

// rulesOn returns the ACLs that apply to a topic, sorted and without their patterns.
func rulesOn(topic string, acls []ops.ACL) (rules []ops.ACL) {
	filter := metadata.ACLFilter{
		ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: &topic, Pattern: kmsg.ACLResourcePatternTypeMatch,
		Operation: kmsg.ACLOperationAny, Permission: kmsg.ACLPermissionTypeAny,
	}
	for _, a := range acls {
		if filter.Matches(metadata.ACL{ResourceType: a.Type, ResourceName: a.Name, Pattern: a.Pattern}) {
			a.ACLResource = ops.ACLResource{}
			rules = append(rules, a)
		}
	}
	return ops.SortedACLs(rules)
}

// principals names those of the sorted rules that have a permission.
func principals(rules []ops.ACL, permission kmsg.ACLPermissionType) string {
	var names []string
	for _, a := range rules {
		if a.Permission == permission {
			names = append(names, a.Principal)
		}
	}
	return english.OxfordWordSeries(slices.Compact(names), "and")
}
