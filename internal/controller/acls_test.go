package controller

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

func readACL(topic, principal string, permission kmsg.ACLPermissionType) kmsg.CreateACLsRequestCreation {
	return kmsg.CreateACLsRequestCreation{
		ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: topic, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		Principal: principal, Host: "*", Operation: kmsg.ACLOperationRead, PermissionType: permission,
	}
}

func aclFilter(principal, host *string) kmsg.DeleteACLsRequestFilter {
	return kmsg.DeleteACLsRequestFilter{
		ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		Principal: principal, Host: host, Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}
}

func TestDeleteACLsRefusesTheFiltersBeyondItsLimits(t *testing.T) {
	ann, bob, none := aclFilter(new("User:ann"), nil), aclFilter(new("User:bob"), nil), aclFilter(nil, new("10.0.0.1"))
	for name, tc := range map[string]struct {
		budget aclSearchBudget
		want   string // each filter's error code and matches
		left   int
	}{
		"exactly at both":   {aclSearchBudget{searched: 8, matched: 4}, "0/2 0/0 0/2 ", 0},
		"one match over":    {aclSearchBudget{searched: 8, matched: 3}, "0/2 0/0 44/0 ", 2},
		"one searched over": {aclSearchBudget{searched: 7, matched: 4}, "0/2 0/0 44/0 ", 2},
		"used up earlier":   {aclSearchBudget{searched: 5, matched: 4}, "0/2 44/0 44/0 ", 2},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, nil)
			const allow = kmsg.ACLPermissionTypeAllow
			c.admin(&kmsg.CreateACLsRequest{Creations: []kmsg.CreateACLsRequestCreation{
				readACL("a", "User:ann", allow), readACL("b", "User:ann", allow), readACL("a", "User:bob", allow), readACL("b", "User:bob", allow),
			}})
			d := decision{Controller: c.controller, config: c.settings, applied: c.image}
			got := ""
			for _, r := range d.deleteACLsWithin(&kmsg.DeleteACLsRequest{Filters: []kmsg.DeleteACLsRequestFilter{ann, none, bob}}, tc.budget).Results {
				got += fmt.Sprintf("%d/%d ", r.ErrorCode, len(r.MatchingACLs))
			}
			expect(t, "results", got, tc.want)
			expect(t, "left", d.image().NumACLs(), tc.left)
		})
	}
}

// Brokers act on each commit of a long request, and the controller may fail after any of them.
func TestNoPartOfALongRequestLeavesAPermissionWithoutItsDenial(t *testing.T) {
	c := newCluster(t, nil)
	create := &kmsg.CreateACLsRequest{}
	for i := range MaxGroup {
		create.Creations = append(create.Creations, readACL(fmt.Sprint("topic", i), "User:ann", kmsg.ACLPermissionTypeAllow))
	}
	// It is last in the request, and first in the index.
	create.Creations = append(create.Creations, readACL("*", "User:ann", kmsg.ACLPermissionTypeDeny))
	denial := metadata.ACL{
		ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: "*", Pattern: kmsg.ACLResourcePatternTypeLiteral,
		Principal: "User:ann", Host: "*", Operation: kmsg.ACLOperationRead, Permission: kmsg.ACLPermissionTypeDeny,
	}
	for _, req := range []kmsg.Request{create, &kmsg.DeleteACLsRequest{Filters: []kmsg.DeleteACLsRequestFilter{aclFilter(nil, nil)}}} {
		before := c.image
		groups := c.handle(Admin{Request: req}).Groups
		expect(t, "commits", len(groups), 2)
		between, _ := before.Apply(groups[0])
		expect(t, kmsg.NameForKey(req.Key())+" has the denial in between", between.HasACL(denial), true)
	}
}
