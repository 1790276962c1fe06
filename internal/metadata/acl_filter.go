package metadata

import (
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
