package manifest

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/admin/ops"
)

// ACLs is the manifest of `tidemark acls`.
type ACLs struct {
	ACLs []ops.ACL `json:"acls"`
}

// ExportACLs returns all of a cluster's ACLs.
func ExportACLs(ctx context.Context, cl *ops.Client) (ACLs, error) {
	all, err := cl.AllACLs(ctx)
	return ACLs{all}, err
}

// PlanACLs adds the ACLs that the cluster lacks and, to prune, removes the others.
func PlanACLs(ctx context.Context, cl *ops.Client, want ACLs, prune bool) (*Plan, error) {
	if want.ACLs == nil {
		return nil, errors.New(`the file has no "acls": for none, write {"acls": []}`)
	}
	for i, a := range want.ACLs {
		if err := checkACL(a); err != nil {
			return nil, fmt.Errorf("ACL %d of the file: %w", i+1, err)
		}
	}
	have, err := cl.AllACLs(ctx)
	if err != nil {
		return nil, err
	}
	p := newPlan(prune)
	add, remove := ops.ACLsNotIn(have, ops.SortedACLs(want.ACLs)), []ops.ACL(nil)
	for _, a := range add {
		p.note("+ %s", a.Describe())
	}
	for _, a := range ops.ACLsNotIn(want.ACLs, have) {
		if p.extra(a.Describe()) {
			remove = append(remove, a)
		}
	}
	p.steps = append(p.steps, func(ctx context.Context) error { return cl.ChangeACLs(ctx, add, remove) })
	return p, nil
}

func checkACL(a ops.ACL) error {
	switch {
	case a.Type <= kmsg.ACLResourceTypeAny || a.Name == "":
		return errors.New(`give a "resourceType", such as TOPIC, and a "name"`)
	case a.Pattern != kmsg.ACLResourcePatternTypeLiteral && a.Pattern != kmsg.ACLResourcePatternTypePrefixed:
		return errors.New(`"patternType" is LITERAL or PREFIXED`)
	case !strings.Contains(a.Principal, ":") || a.Host == "":
		return errors.New(`give a "principal", such as User:shop, and a "host", such as *`)
	case a.Operation <= kmsg.ACLOperationAny:
		return errors.New(`give an "operation", such as READ`)
	case a.Permission <= kmsg.ACLPermissionTypeAny:
		return errors.New(`"permission" is ALLOW or DENY`)
	}
	return nil
}
