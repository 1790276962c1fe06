package cli

import (
	"cmp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/admin/ops"
	"github.com/tidemark-log/tidemark/internal/registry"
	"github.com/tidemark-log/tidemark/internal/web/schemas"
)

const (
	resourceFlags = "topic group transactional-id subject cluster resource-pattern-type"
	ruleFlags     = " allow-principal deny-principal allow-host deny-host operation producer consumer idempotent yes"
)

// aclFlags are the flags with which kafka-acls names ACLs.
type aclFlags struct {
	topics, groups, transactions []string
	subjects                     []string
	cluster                      bool
	pattern                      string

	allow, deny                    aclPrincipals
	operations                     []string
	producer, consumer, idempotent bool
}

type aclPrincipals struct{ principals, hosts []string }

func (a *aclFlags) addTo(cmd *cobra.Command) {
	f := cmd.Flags()
	f.StringArrayVar(&a.topics, "topic", nil, "a topic's `name`, or '*' for all; repeatable")
	f.StringArrayVar(&a.groups, "group", nil, "a group's `id`, or '*' for all; repeatable")
	f.StringArrayVar(&a.transactions, "transactional-id", nil, "a transactional `id`, or '*' for all; repeatable")
	f.StringArrayVar(&a.subjects, "subject", nil, "a `subject` of the schema registry, or '*' for all; repeatable")
	f.BoolVar(&a.cluster, "cluster", false, "the cluster itself")
	f.StringVar(&a.pattern, "resource-pattern-type", "literal", "how names match, as a `type`: literal or prefixed; to list or remove, also any, or match for all that apply")
	f.StringArrayVar(&a.allow.principals, "allow-principal", nil, "whom to allow, as `User:name`; repeatable")
	f.StringArrayVar(&a.deny.principals, "deny-principal", nil, "whom to deny, as `User:name`; repeatable")
	f.StringArrayVar(&a.allow.hosts, "allow-host", nil, "allow only from this IP `address`; repeatable")
	f.StringArrayVar(&a.deny.hosts, "deny-host", nil, "deny only from this IP `address`; repeatable")
	f.StringArrayVar(&a.operations, "operation", nil, "an `operation`, such as Read, Write or Describe; repeatable (default All)")
	f.BoolVar(&a.producer, "producer", false, "the operations that a producer needs")
	f.BoolVar(&a.consumer, "consumer", false, "the operations that a consumer needs")
	f.BoolVar(&a.idempotent, "idempotent", false, "with --producer, also IdempotentWrite on the cluster")
	completeWords(cmd, "resource-pattern-type", "literal", "prefixed", "any", "match")
	completeWords(cmd, "operation", strings.Fields(operationsOn(kmsg.ACLResourceTypeTopic)+" ClusterAction IdempotentWrite")...)
}

func operationsOn(kind kmsg.ACLResourceType) string {
	return map[kmsg.ACLResourceType]string{
		kmsg.ACLResourceTypeTopic:           "All Read Write Create Delete Alter Describe DescribeConfigs AlterConfigs",
		kmsg.ACLResourceTypeGroup:           "All Read Delete Describe DescribeConfigs AlterConfigs",
		kmsg.ACLResourceTypeTransactionalId: "All Write Describe",
		kmsg.ACLResourceTypeCluster:         "All Create Alter Describe DescribeConfigs AlterConfigs ClusterAction IdempotentWrite",
	}[kind]
}

func (a *aclFlags) resources() ([]ops.ACLResource, error) {
	pattern, err := kmsg.ParseACLResourcePatternType(a.pattern)
	if err != nil {
		return nil, usagef("--resource-pattern-type is literal, prefixed, any or match")
	}
	var resources []ops.ACLResource
	for kind, names := range map[kmsg.ACLResourceType][]string{
		kmsg.ACLResourceTypeTopic: a.topics, kmsg.ACLResourceTypeGroup: a.groups, kmsg.ACLResourceTypeTransactionalId: a.transactions,
	} {
		for _, name := range names {
			if name = strings.TrimSpace(name); name == "" {
				return nil, usagef("a resource's name is empty") // An unset shell variable must not select everything.
			}
			resources = append(resources, ops.ACLResource{Type: kind, Name: name, Pattern: pattern})
		}
	}
	for _, name := range a.subjects {
		if name = strings.TrimSpace(name); name == "" {
			return nil, usagef("a resource's name is empty")
		}
		r := ops.ACLResource{Type: kmsg.ACLResourceTypeTopic, Name: schemas.ResourcePrefix + registry.Qualify(registry.DefaultContext, name), Pattern: pattern}
		if name == "*" {
			r.Name, r.Pattern = schemas.ResourcePrefix, kmsg.ACLResourcePatternTypePrefixed
		}
		resources = append(resources, r)
	}
	if a.cluster || a.idempotent {
		resources = append(resources, ops.ACLResource{Type: kmsg.ACLResourceTypeCluster, Name: "kafka-cluster", Pattern: kmsg.ACLResourcePatternTypeLiteral})
	}
	return resources, nil
}

func (a *aclFlags) check() error {
	role, anybody := a.producer || a.consumer, len(a.allow.principals)+len(a.deny.principals) > 0
	switch {
	case len(a.topics)+len(a.groups)+len(a.transactions)+len(a.subjects) == 0 && !a.cluster:
		return usagef("name a resource with --topic, --group, --transactional-id, --subject or --cluster")
	case role && (len(a.topics) == 0 || len(a.operations)+len(a.deny.principals) > 0):
		return usagef("--producer and --consumer need --topic, and go with neither --operation nor --deny-principal")
	case a.consumer && len(a.groups) == 0:
		return usagef("with --consumer, give --group")
	case a.idempotent && !a.producer:
		return usagef("with --idempotent, give --producer")
	case !anybody && (role || len(a.operations) > 0):
		return usagef("give --allow-principal or --deny-principal")
	}
	for _, p := range []aclPrincipals{a.allow, a.deny} {
		if len(p.hosts) > 0 && len(p.principals) == 0 || slices.Contains(p.hosts, "") {
			return usagef("--allow-host and --deny-host take an address, and go with --allow-principal and --deny-principal")
		}
		if i := slices.IndexFunc(p.principals, func(name string) bool { return !strings.Contains(name, ":") }); i >= 0 {
			return usagef("write the principal as User:%s", p.principals[i])
		}
	}
	return nil
}

// selected returns the ACLs that the flags name or, if they name no principal,
// a filter for each resource.
func (a *aclFlags) selected() ([]ops.ACL, error) {
	resources, err := a.resources()
	if err = cmp.Or(err, a.check()); err != nil {
		return nil, err
	}
	var acls []ops.ACL
	for _, r := range resources {
		operations, err := a.operationsFor(r.Type)
		if err != nil {
			return nil, err
		}
		if len(a.allow.principals)+len(a.deny.principals) == 0 {
			acls = append(acls, ops.EveryACL(r))
		}
		for _, op := range operations {
			acls = slices.Concat(acls, a.allow.acls(r, op, kmsg.ACLPermissionTypeAllow), a.deny.acls(r, op, kmsg.ACLPermissionTypeDeny))
		}
	}
	return ops.SortedACLs(acls), nil
}

func (p aclPrincipals) acls(r ops.ACLResource, op kmsg.ACLOperation, permission kmsg.ACLPermissionType) (acls []ops.ACL) {
	if len(p.hosts) == 0 {
		p.hosts = []string{"*"}
	}
	for _, principal := range p.principals {
		for _, host := range p.hosts {
			acls = append(acls, ops.ACL{ACLResource: r, Principal: strings.TrimSpace(principal), Host: strings.TrimSpace(host), Operation: op, Permission: permission})
		}
	}
	return acls
}

func (a *aclFlags) operationsFor(kind kmsg.ACLResourceType) (operations []kmsg.ACLOperation, err error) {
	names := a.operations
	if a.producer || a.consumer {
		if names = a.roleOperations(kind); len(names) == 0 {
			return nil, usagef("that role has no use for a resource of the type %s: leave it out", kind)
		}
	} else if len(names) == 0 {
		names = []string{"All"}
	}
	for _, name := range names {
		op, err := kmsg.ParseACLOperation(name)
		same := func(known string) bool { return strings.EqualFold(known, strings.ReplaceAll(op.String(), "_", "")) }
		if err != nil || !slices.ContainsFunc(strings.Fields(operationsOn(kind)), same) {
			return nil, usagef("%s is no operation on a resource of the type %s: use one of %s", name, kind, operationsOn(kind))
		}
		operations = append(operations, op)
	}
	return operations, nil
}

func (a *aclFlags) roleOperations(kind kmsg.ACLResourceType) (names []string) {
	add := func(wanted bool, on kmsg.ACLResourceType, operations ...string) {
		if wanted && on == kind {
			names = append(names, operations...)
		}
	}
	add(a.producer, kmsg.ACLResourceTypeTopic, "Write", "Describe", "Create")
	add(a.producer, kmsg.ACLResourceTypeTransactionalId, "Write", "Describe")
	add(a.idempotent, kmsg.ACLResourceTypeCluster, "IdempotentWrite")
	add(a.consumer, kmsg.ACLResourceTypeTopic, "Read", "Describe")
	add(a.consumer, kmsg.ACLResourceTypeGroup, "Read")
	return names
}
