package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/admin/ops"
)

// accessInterval is how often a run that follows brings ACLs and quotas up to date.
const accessInterval = 10 * time.Second

// access is what a run knows of the source's ACLs, quotas and users.
type access struct {
	checked time.Time
	// acls and quotas are the source's as last copied. What leaves them is removed from the target.
	acls     []ops.ACL
	quotas   []ops.Quota
	uncopied []string
}

// copyAccess copies ACLs, quotas and the settings of groups, and notes the users and topics that stay behind.
func (r *run) copyAccess(ctx context.Context) error {
	if len(r.copying()) == 0 { // The target is on its own by now.
		r.access.uncopied = nil
		return nil
	}
	var uncopied []string
	for _, part := range []func(context.Context) ([]string, error){r.copyACLs, r.copyQuotas, r.copyGroupSettings, r.compareUsers} {
		found, err := part(ctx)
		if err != nil {
			return err
		}
		for _, text := range found {
			uncopied = append(uncopied, r.differ("%s", text))
		}
	}
	r.access.checked, r.access.uncopied = time.Now(), uncopied
	return nil
}

// refused turns a refusal into a difference, since the records can be copied all the same.
func refused(what string, err error) ([]string, error) {
	if firstFatal(err) != nil {
		return []string{fmt.Sprintf("%s: %v", what, err)}, nil
	}
	return nil, err
}

func (r *run) copyACLs(ctx context.Context) ([]string, error) {
	source, err := r.From.AllACLs(ctx)
	if errors.Is(err, kerr.SecurityDisabled) {
		return nil, nil
	} else if err != nil {
		return refused("The source's ACLs are not copied, and they may hide topics and groups from this user, who needs Describe on the cluster", err)
	}
	uncopied, err := r.hiddenTopics(ctx)
	if err != nil {
		return nil, err
	}
	gone := ops.ACLsNotIn(source, r.access.acls)
	source = slices.DeleteFunc(source, func(a ops.ACL) bool {
		freezes := r.concerns(a) && freezesTopic(a)
		if freezes {
			uncopied = append(uncopied, fmt.Sprintf("The ACL %s is not copied, as it would stop the mirror and every producer. Add it after the cut-over if it is meant to stay.", a.Describe()))
		}
		return freezes || !r.concerns(a)
	})
	if len(source)+len(r.access.acls) == 0 {
		return uncopied, nil
	}
	target, err := r.To.AllACLs(ctx)
	if err == nil {
		err = r.To.ChangeACLs(ctx, ops.ACLsNotIn(target, source), gone)
	}
	if err != nil {
		more, err := refused("The target does not take the source's ACLs", err)
		return append(uncopied, more...), err
	}
	r.access.acls = source
	for _, a := range ops.ACLsNotIn(slices.Concat(source, gone), target) {
		if r.concerns(a) {
			r.warn("The target has an ACL that the source lacks, and keeps it: %s.", a.Describe())
		}
	}
	return uncopied, nil
}

// freezesTopic reports whether an ACL is of the kind that keeps a source still for its cut-over.
func freezesTopic(a ops.ACL) bool {
	return a.Type == kmsg.ACLResourceTypeTopic && a.Permission == kmsg.ACLPermissionTypeDeny &&
		a.Operation == kmsg.ACLOperationWrite && a.Principal == "User:*" && a.Host == "*"
}

// concerns is false for an ACL that is only about topics which the run leaves out.
func (r *run) concerns(a ops.ACL) bool {
	switch {
	case a.Type != kmsg.ACLResourceTypeTopic || r.selectsAll():
		return true
	case a.Pattern == kmsg.ACLResourcePatternTypeLiteral:
		return a.Name == "*" || r.selects(a.Name)
	}
	for name := range r.topics {
		if strings.HasPrefix(name, a.Name) {
			return true
		}
	}
	return false
}

// hiddenTopics names the selected topics that this user may not see. Log directories list them all the same.
func (r *run) hiddenTopics(ctx context.Context) ([]string, error) {
	dirs, err := r.from.DescribeAllLogDirs(ctx, nil)
	if err != nil {
		r.warn("The source's log directories cannot be read, so the topics that its ACLs may hide from this user are not known: %v", err)
	}
	unseen := map[string]bool{}
	for _, broker := range dirs {
		for _, dir := range broker {
			for name := range dir.Topics {
				if r.topics[name] == nil && r.selects(name) && !slices.Contains(internalTopics(), name) {
					unseen[name] = true
				}
			}
		}
	}
	if len(unseen) == 0 {
		return nil, nil
	}
	req := kmsg.NewPtrMetadataRequest()
	for name := range unseen {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	resp, err := req.RequestWith(ctx, r.From.Any)
	if err != nil {
		return nil, wrap("look for hidden topics on the source", err, "")
	}
	var hidden []string
	for _, t := range resp.Topics {
		if t.ErrorCode == kerr.TopicAuthorizationFailed.Code && t.Topic != nil {
			hidden = append(hidden, fmt.Sprintf("The source hides the topic %s from this user, so it is not copied. Grant Read and DescribeConfigs on it, or leave it out.", *t.Topic))
		}
	}
	slices.Sort(hidden)
	return hidden, nil
}

func internalTopics() []string {
	return []string{"__consumer_offsets", "__transaction_state", "__share_group_state", "__cluster_metadata"}
}

func (r *run) copyQuotas(ctx context.Context) (uncopied []string, err error) {
	if !r.From.Serves(kmsg.DescribeClientQuotas) {
		return []string{"The source is older than Kafka 2.6 and cannot tell its quotas, so any that it has are not copied."}, nil
	}
	source, err := r.From.Quotas(ctx)
	if err != nil {
		return refused("The source's quotas are not copied, as this user needs DescribeConfigs on the cluster", err)
	} else if len(source)+len(r.access.quotas) == 0 {
		return nil, nil
	}
	target, err := r.To.Quotas(ctx)
	if err != nil {
		return refused("The target does not take the source's quotas", err)
	}
	for _, change := range quotaChanges(r.access.quotas, source, target) {
		more, err := refused("The quota of "+change.Who()+" is not copied", r.To.AlterQuota(ctx, change.Quota, change.remove...))
		if uncopied = append(uncopied, more...); err != nil {
			return nil, err
		}
	}
	r.access.quotas = source
	return uncopied, nil
}

type quotaChange struct {
	ops.Quota
	remove []string
}

// quotaChanges gives the target the source's limits, and takes away those that the source had earlier.
func quotaChanges(earlier, source, target []ops.Quota) (changes []quotaChange) {
	index := func(quotas []ops.Quota) map[string]ops.Quota {
		byName := map[string]ops.Quota{}
		for _, q := range quotas {
			byName[q.Who()] = q
		}
		return byName
	}
	had, want, have := index(earlier), index(source), index(target)
	entities := index(slices.Concat(earlier, source))
	for _, who := range slices.Sorted(maps.Keys(entities)) {
		change := quotaChange{Quota: ops.Quota{Entity: entities[who].Entity, Limits: maps.Clone(want[who].Limits)}}
		maps.DeleteFunc(change.Limits, func(key string, value float64) bool { return have[who].Limits[key] == value })
		for key := range had[who].Limits {
			if _, stays := want[who].Limits[key]; !stays {
				change.remove = append(change.remove, key)
			}
		}
		if len(change.Limits)+len(change.remove) > 0 {
			changes = append(changes, change)
		}
	}
	return changes
}

// compareUsers names the SCRAM users that the target lacks. No API gives out their credentials.
func (r *run) compareUsers(ctx context.Context) ([]string, error) {
	if !r.From.Serves(kmsg.DescribeUserSCRAMCredentials) {
		return []string{"The source is older than Kafka 2.7 and cannot list its SCRAM users. If it has any, bring them with `tidemark users import`."}, nil
	}
	source, err := r.From.Credentials(ctx)
	if err != nil || len(source) == 0 {
		return refused("The source's SCRAM users cannot be listed", err)
	}
	target, err := r.To.Credentials(ctx)
	if err != nil {
		return refused("The target's SCRAM users cannot be listed", err)
	}
	var missing []string
	for _, c := range source {
		if _, found := slices.BinarySearchFunc(target, c, func(a, b ops.Credential) int {
			return cmp.Or(cmp.Compare(a.User, b.User), cmp.Compare(a.Mechanism, b.Mechanism))
		}); !found {
			missing = append(missing, c.User)
		}
	}
	if len(missing) == 0 {
		return nil, nil
	}
	return []string{fmt.Sprintf("The target lacks credentials of the SCRAM users %s. Bring them with `tidemark users import`, or set their passwords.",
		strings.Join(slices.Compact(missing), ", "))}, nil
}
