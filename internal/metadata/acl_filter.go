package metadata

import (
	"iter"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// ACLFilter selects ACLs to describe or delete. A nil string matches anything,
// as does each enumeration's Any.
type ACLFilter struct {
	ResourceType kmsg.ACLResourceType
	ResourceName *string
	Pattern      kmsg.ACLResourcePatternType
	Principal    *string
	Host         *string
	Operation    kmsg.ACLOperation
	Permission   kmsg.ACLPermissionType
}

// Check returns INVALID_REQUEST if the filter holds a value that Kafka does not know.
func (f ACLFilter) Check() error {
	if f.ResourceType < kmsg.ACLResourceTypeAny || f.ResourceType > kmsg.ACLResourceTypeUser ||
		f.Pattern < kmsg.ACLResourcePatternTypeAny || f.Pattern > kmsg.ACLResourcePatternTypePrefixed ||
		f.Operation < kmsg.ACLOperationAny || f.Operation > kmsg.ACLOperationDescribeTokens ||
		f.Permission < kmsg.ACLPermissionTypeAny || f.Permission > kmsg.ACLPermissionTypeAllow {
		return errcode.New(kerr.InvalidRequest, "The resource type, pattern type, operation or permission type is unknown.")
	}
	return nil
}

// Matches reports whether the filter selects the ACL.
func (f ACLFilter) Matches(a ACL) bool {
	return (f.ResourceType == kmsg.ACLResourceTypeAny || f.ResourceType == a.ResourceType) &&
		(f.Principal == nil || *f.Principal == a.Principal) &&
		(f.Host == nil || *f.Host == a.Host) &&
		(f.Operation == kmsg.ACLOperationAny || f.Operation == a.Operation) &&
		(f.Permission == kmsg.ACLPermissionTypeAny || f.Permission == a.Permission) &&
		f.matchesName(a)
}

func (f ACLFilter) matchesName(a ACL) bool {
	switch {
	case f.Pattern != kmsg.ACLResourcePatternTypeMatch:
		return (f.Pattern == kmsg.ACLResourcePatternTypeAny || f.Pattern == a.Pattern) && (f.ResourceName == nil || *f.ResourceName == a.ResourceName)
	case f.ResourceName == nil:
		return true
	case a.Pattern == kmsg.ACLResourcePatternTypePrefixed:
		return strings.HasPrefix(*f.ResourceName, a.ResourceName)
	}
	return a.ResourceName == *f.ResourceName || a.ResourceName == "*"
}

// CandidateACLs yields every ACL that the filter matches, those of one resource together,
// and as few others as an index by resource or by principal allows.
func (m *Image) CandidateACLs(f ACLFilter) iter.Seq[ACL] {
	switch {
	case f.ResourceName == nil && f.Principal == nil:
		return m.ACLs()
	case f.ResourceName == nil:
		return m.ACLsOf(*f.Principal)
	}
	return func(yield func(ACL) bool) {
		from, more := "", true
		if f.Principal != nil {
			from = *f.Principal
		}
		for _, p := range m.patternsNamedBy(f) {
			m.acls.ascend(p.first(from), func(a ACL) bool {
				if a.Resource() != p || f.Principal != nil && a.Principal != from {
					return false
				}
				more = yield(a)
				return more
			})
			if !more {
				return
			}
		}
	}
}

// patternsNamedBy returns the patterns that a filter with a resource name may match.
func (m *Image) patternsNamedBy(f ACLFilter) (patterns []ResourcePattern) {
	for kind := kmsg.ACLResourceTypeTopic; kind <= kmsg.ACLResourceTypeUser; kind++ {
		switch {
		case f.ResourceType != kmsg.ACLResourceTypeAny && f.ResourceType != kind:
		case f.Pattern == kmsg.ACLResourcePatternTypeMatch:
			patterns = slices.AppendSeq(patterns, m.PatternsCovering(kind, *f.ResourceName))
		default:
			patterns = append(patterns,
				ResourcePattern{kind, kmsg.ACLResourcePatternTypeLiteral, *f.ResourceName},
				ResourcePattern{kind, kmsg.ACLResourcePatternTypePrefixed, *f.ResourceName})
		}
	}
	return patterns
}
