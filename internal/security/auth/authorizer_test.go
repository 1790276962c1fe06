package auth

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// topicACLs reads lines of "permission user host operation name". A name that
// ends in a tilde is a prefix.
func topicACLs(t testing.TB, text string) (records []metadata.Record) {
	for line := range strings.SplitSeq(text, ";") {
		if f := strings.Fields(line); len(f) > 0 {
			name, prefixed := strings.CutSuffix(f[4], "~")
			a := metadata.ACL{ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: name, Pattern: kmsg.ACLResourcePatternTypeLiteral, Principal: "User:" + f[1], Host: f[2]}
			check(t, a.Permission.UnmarshalText([]byte(f[0])))
			check(t, a.Operation.UnmarshalText([]byte(f[3])))
			if prefixed {
				a.Pattern = kmsg.ACLResourcePatternTypePrefixed
			}
			records = append(records, &metadata.ACLRecord{ACL: a})
		}
	}
	return records
}

func TestACLsHaveKafkasMeaning(t *testing.T) {
	for _, c := range []struct {
		acls, op     string
		want         bool
		wantIfNoACLs bool // with allow.everyone.if.no.acl.found
	}{
		{"", "read", false, true},
		{"allow ann * read orders", "read", true, true},
		{"allow ann * read orders", "write", false, false},
		{"allow ann * read order", "read", false, true},
		{"allow ann * read Orders", "read", false, true},
		{"allow bob * read orders", "read", false, false},
		{"allow * * read orders", "read", true, true},
		{"allow ann * read *", "read", true, true},
		{"allow bob * read *", "read", false, false},
		{"allow ann * read ord*", "read", false, true},
		{"allow ann * read *~", "read", false, true},
		{"allow ann * read ord~", "read", true, true},
		{"allow ann * read orders~", "read", true, true},
		{"allow ann * read orders2~", "read", false, true},
		{"allow bob * read ord~", "read", false, false},
		{"allow ann * all orders", "delete", true, true},
		{"allow ann 10.0.0.7 read orders", "read", true, true},
		{"allow ann ::ffff:10.0.0.7 read orders", "read", true, true},
		{"allow ann 10.0.0.0/24 read orders", "read", true, true},
		{"allow ann 10.0.0.8 read orders", "read", false, false},

		{"allow ann * read orders", "describe", true, true},
		{"allow ann * write orders", "describe", true, true},
		{"allow ann * delete orders", "describe", true, true},
		{"allow ann * alter orders", "describe", true, true},
		{"allow ann * create orders", "describe", false, false},
		{"allow ann * alterconfigs orders", "describeconfigs", true, true},
		{"allow ann * alterconfigs orders", "describe", false, false},
		{"allow ann * describe orders", "read", false, false},

		{"allow ann * read orders; deny ann * read orders", "read", false, false},
		{"allow ann * read orders; deny * * all *", "read", false, false},
		{"allow ann * read *; deny ann * read o~", "read", false, false},
		{"allow ann * read orde~; deny ann * read or~", "read", false, false},
		{"allow ann * read or~; deny ann * read orders", "read", false, false},
		{"allow ann * read orders; deny ann 10.0.0.8 read orders", "read", true, true},
		{"allow ann * all orders; deny ann * read orders", "describe", true, true},
		{"allow ann * read orders; deny ann * describe orders", "describe", false, false},
		{"deny bob * read orders", "read", false, false},
	} {
		op, err := kmsg.ParseACLOperation(c.op)
		check(t, err)
		for open, want := range map[bool]bool{false: c.want, true: c.wantIfNoACLs} {
			a := newAuthorizer(config.Security{Authorizer: true, AllowIfNoACL: open, SuperUsers: []string{"User:root"}}, imageOf(topicACLs(t, c.acls)...))
			if got := a.Allows(new(NewIdentity("ann", "10.0.0.7")), op, kmsg.ACLResourceTypeTopic, "orders"); got != want {
				t.Errorf("%q, open %v: ann may %s orders: %v", c.acls, open, c.op, got)
			}
			if !a.Allows(new(NewIdentity("root", "10.0.0.7")), op, kmsg.ACLResourceTypeTopic, "orders") {
				t.Errorf("%q stop a super user", c.acls)
			}
			if a.Allows(new(NewIdentity("ann", "10.0.0.7")), op, kmsg.ACLResourceTypeGroup, "orders") != open {
				t.Errorf("%q apply to a group", c.acls)
			}
		}
	}
}

func TestAllowsAny(t *testing.T) {
	for acls, want := range map[string]bool{
		"":                         false,
		"allow ann * read orders":  false,
		"allow ann * write orders": true,
		"allow ann * all ord~":     true,
		"allow * * write *":        true,
		"allow bob * write orders": false,
		"allow ann * write orders; deny ann * write o~":    false,
		"allow ann * write ord~; deny ann * write ord":     true,
		"allow ann * write ord~; deny ann * write orders~": true,
		"allow ann * write ord~; deny ann * write *":       false,
	} {
		a := newAuthorizer(config.Security{Authorizer: true}, imageOf(topicACLs(t, acls)...))
		if got := a.AllowsAny(new(NewIdentity("ann", "h")), kmsg.ACLOperationWrite, kmsg.ACLResourceTypeTopic); got != want {
			t.Errorf("%q: %v", acls, got)
		}
	}
}

func TestTheAuthorizerFollowsTheImage(t *testing.T) {
	image := metadata.Empty()
	a := newAuthorizer(config.Security{Authorizer: true, AllowIfNoACL: true}, func() *metadata.Image { return image })
	reads := func() bool {
		return a.Allows(new(NewIdentity("ann", "h")), kmsg.ACLOperationRead, kmsg.ACLResourceTypeTopic, "orders")
	}
	if reads() {
		t.Error("having no ACLs yet counts as there being none")
	}
	if image = imageOf()(); !reads() {
		t.Error("a topic with no ACL is closed")
	}
	if image, _ = image.Apply(topicACLs(t, "deny ann * read orders")); reads() {
		t.Error("a new denial has no effect")
	}
}

func BenchmarkAllowsAmong100000ACLs(b *testing.B) {
	var acls strings.Builder
	for i := range 50_000 {
		fmt.Fprintf(&acls, "allow u%d * read topic-%[1]d; allow u%[1]d * write team-%[1]d~;", i)
	}
	a, id := newAuthorizer(config.Security{Authorizer: true}, imageOf(topicACLs(b, acls.String())...)), NewIdentity("u777", "h")
	for b.Loop() {
		if !a.Allows(&id, kmsg.ACLOperationWrite, kmsg.ACLResourceTypeTopic, "team-777.orders") {
			b.Fatal("refused")
		}
	}
}
