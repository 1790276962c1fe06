package metadata

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/tidemark-log/tidemark/internal/testkit/testutil"
)

func TestMain(m *testing.M) { testutil.SeededMain(m) }

func TestIndexesFindTheACLsThatAScanFinds(t *testing.T) {
	name, principal := rapid.StringMatching(`[ab]{1,4}|\*`), rapid.SampledFrom([]string{"User:a", "User:ab", "User:*"})
	rapid.Check(t, func(t *rapid.T) {
		image := Empty()
		for range rapid.IntRange(0, 40).Draw(t, "ACLs") {
			image, _ = image.Apply([]Record{&ACLRecord{ACL: ACL{
				ResourceType: kmsg.ACLResourceType(rapid.IntRange(2, 3).Draw(t, "type")), ResourceName: name.Draw(t, "name"),
				Pattern: kmsg.ACLResourcePatternType(rapid.IntRange(3, 4).Draw(t, "pattern")), Principal: principal.Draw(t, "principal"),
			}}})
		}
		for acl := range image.ACLs() {
			if rapid.IntRange(0, 3).Draw(t, "remove") == 0 {
				image, _ = image.Apply([]Record{&ACLRecord{ACL: acl, Removed: true}})
			}
		}
		f := ACLFilter{
			ResourceType: kmsg.ACLResourceType(rapid.IntRange(1, 3).Draw(t, "type")), ResourceName: rapid.Ptr(name, true).Draw(t, "name"),
			Pattern: kmsg.ACLResourcePatternType(rapid.IntRange(1, 4).Draw(t, "pattern")), Principal: rapid.Ptr(principal, true).Draw(t, "principal"),
			Operation: kmsg.ACLOperationAny, Permission: kmsg.ACLPermissionTypeAny,
		}
		unmatched := func(a ACL) bool { return !f.Matches(a) }
		got, want := slices.DeleteFunc(slices.Collect(image.CandidateACLs(f)), unmatched), slices.DeleteFunc(slices.Collect(image.ACLs()), unmatched)
		if len(got) != len(want) || slices.ContainsFunc(want, func(a ACL) bool { return !slices.Contains(got, a) }) {
			t.Fatalf("found %v, want %v", got, want)
		}
		for p := range image.PatternsCovering(kmsg.ACLResourceTypeTopic, name.Draw(t, "resource")) {
			if !slices.ContainsFunc(slices.Collect(image.ACLs()), func(a ACL) bool { return a.Resource() == p }) {
				t.Fatalf("%v has no ACL left", p)
			}
		}
	})
}
