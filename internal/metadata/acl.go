package metadata

import (
	"cmp"
	"iter"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// ACL allows or denies one operation. Its pattern is literal or prefixed.
type ACL struct {
	ResourceType kmsg.ACLResourceType
	ResourceName string
	Pattern      kmsg.ACLResourcePatternType
	Principal    string
	Host         string
	Operation    kmsg.ACLOperation
	Permission   kmsg.ACLPermissionType
}

// ResourcePattern is the part of an ACL that says which resources it is about.
type ResourcePattern struct {
	Type    kmsg.ACLResourceType
	Pattern kmsg.ACLResourcePatternType
	Name    string
}

// Resource returns the ACL's resource pattern.
func (a ACL) Resource() ResourcePattern {
	return ResourcePattern{a.ResourceType, a.Pattern, a.ResourceName}
}

// first returns what sorts just before a principal's ACLs on the pattern.
func (p ResourcePattern) first(principal string) ACL {
	return ACL{ResourceType: p.Type, Pattern: p.Pattern, ResourceName: p.Name, Principal: principal}
}

// Less orders by resource pattern, and then by principal.
func (a ACL) Less(b ACL) bool {
	if a.ResourceType != b.ResourceType || a.Pattern != b.Pattern {
		return cmp.Or(cmp.Compare(a.ResourceType, b.ResourceType), cmp.Compare(a.Pattern, b.Pattern)) < 0
	}
	if order := strings.Compare(a.ResourceName, b.ResourceName); order != 0 {
		return order < 0
	}
	return cmp.Or(strings.Compare(a.Principal, b.Principal), strings.Compare(a.Host, b.Host),
		cmp.Compare(a.Operation, b.Operation), cmp.Compare(a.Permission, b.Permission)) < 0
}

// principalACL is an ACL that is ordered by its principal first.
type principalACL ACL

func (a principalACL) Less(b principalACL) bool {
	if order := strings.Compare(a.Principal, b.Principal); order != 0 {
		return order < 0
	}
	return ACL(a).Less(ACL(b))
}

// ACLs yields all ACLs, those of one resource together.
func (m *Image) ACLs() iter.Seq[ACL] { return m.acls.all() }

// HasACL reports whether exactly this ACL exists.
func (m *Image) HasACL(a ACL) bool {
	_, ok := m.acls.get(a)
	return ok
}

// NumACLs returns how many ACLs exist.
func (m *Image) NumACLs() int { return m.acls.len() }

// ACLsOn yields a principal's ACLs on exactly that pattern.
func (m *Image) ACLsOn(p ResourcePattern, principal string) iter.Seq[ACL] {
	return func(yield func(ACL) bool) {
		m.acls.ascend(p.first(principal), func(a ACL) bool { return a.Resource() == p && a.Principal == principal && yield(a) })
	}
}

// ACLsOf yields a principal's ACLs, those of one resource together.
func (m *Image) ACLsOf(principal string) iter.Seq[ACL] {
	return func(yield func(ACL) bool) {
		m.aclsByPrincipal.ascend(principalACL{Principal: principal}, func(a principalACL) bool { return a.Principal == principal && yield(ACL(a)) })
	}
}

// PatternsCovering yields the patterns that have ACLs and apply to a resource: its name,
// the wildcard, and its prefixes.
func (m *Image) PatternsCovering(kind kmsg.ACLResourceType, name string) iter.Seq[ResourcePattern] {
	return func(yield func(ResourcePattern) bool) { m.patternsCovering(kind, name, yield) }
}

func (m *Image) patternsCovering(kind kmsg.ACLResourceType, name string, yield func(ResourcePattern) bool) {
	named, wildcard := ResourcePattern{kind, kmsg.ACLResourcePatternTypeLiteral, name}, ResourcePattern{kind, kmsg.ACLResourcePatternTypeLiteral, "*"}
	if m.hasPattern(named) && !yield(named) || named != wildcard && m.hasPattern(wildcard) && !yield(wildcard) {
		return
	}
	// Every prefix of a name sorts before it. If the nearest pattern before it is not a
	// prefix, those that are must be prefixes of what the two have in common.
	for p := (ResourcePattern{kind, kmsg.ACLResourcePatternTypePrefixed, name}); p.Name != ""; {
		nearest, ok := m.aclPatterns.floor(p)
		if !ok || nearest.Type != kind || nearest.Pattern != p.Pattern {
			return
		}
		shared := commonPrefix(nearest.Name, p.Name)
		if shared == len(nearest.Name) {
			if !yield(nearest) {
				return
			}
			shared = max(0, shared-1)
		}
		p.Name = p.Name[:shared]
	}
}

func (m *Image) hasPattern(p ResourcePattern) bool {
	_, ok := m.aclPatterns.get(p)
	return ok
}

// Less orders by resource type, pattern type and name.
func (p ResourcePattern) Less(q ResourcePattern) bool {
	if p.Type != q.Type || p.Pattern != q.Pattern {
		return cmp.Or(cmp.Compare(p.Type, q.Type), cmp.Compare(p.Pattern, q.Pattern)) < 0
	}
	return p.Name < q.Name
}

func commonPrefix(a, b string) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

func (r *ACLRecord) apply(b *builder) {
	b.acls.store(r.ACL, !r.Removed)
	b.aclsByPrincipal.store(principalACL(r.ACL), !r.Removed)
	used := !r.Removed
	if r.Removed {
		b.acls.ascend(r.Resource().first(""), func(a ACL) bool { used = a.Resource() == r.Resource(); return false })
	}
	b.aclPatterns.store(r.Resource(), used)
	b.delta.ACLs = true
}
