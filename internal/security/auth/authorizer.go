package auth

import (
	"iter"
	"net/netip"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

const (
	wildcard    = "*"
	clusterName = "kafka-cluster"
)

// Identity is a user at an address.
type Identity struct {
	User, Host string
	// Principal is the user as ACLs name it.
	Principal string
	address   netip.Addr // Host, if that is an IP address
}

// NewIdentity returns the identity of a user who connects from host.
func NewIdentity(user, host string) Identity {
	return Identity{User: user, Host: host, Principal: "User:" + user, address: addressOf(host)}
}

// addressOf returns an address that is not valid if host is none.
func addressOf(host string) netip.Addr {
	address, _ := netip.ParseAddr(host)
	return address.WithZone("").Unmap()
}

// Authorizer decides by ACLs, with Kafka's meaning (KIP-11, KIP-290). Until it has seen the
// cluster's metadata it allows only super users.
type Authorizer struct {
	settings config.Security
	index    imageIndex[*aclIndex]
	// authorizerUnset says that the settings neither turn ACLs on nor off. They are then
	// enforced as soon as there are any, so that a forgotten line opens nothing.
	authorizerUnset bool
}

func newAuthorizer(settings config.Security, image func() *metadata.Image) *Authorizer {
	return &Authorizer{settings: settings, index: imageIndex[*aclIndex]{image: image, build: indexACLs}}
}

// aclIndex finds the rules for a resource in a few map look-ups, however many
// ACLs there are. It is immutable.
type aclIndex struct {
	rules         map[pattern][]rule
	prefixLengths []int // ascending
}

type pattern struct {
	kind     kmsg.ACLResourceType
	name     string
	prefixed bool
}

type rule struct {
	metadata.ACL
	network netip.Prefix // Host, if that is an address or a range
}

func indexACLs(image *metadata.Image) *aclIndex {
	index := &aclIndex{rules: map[pattern][]rule{}}
	for acl := range image.ACLs() {
		p := pattern{acl.ResourceType, acl.ResourceName, acl.Pattern == kmsg.ACLResourcePatternTypePrefixed}
		index.rules[p] = append(index.rules[p], rule{acl, networkOf(acl.Host)})
		if p.prefixed {
			index.prefixLengths = append(index.prefixLengths, len(p.name))
		}
	}
	slices.Sort(index.prefixLengths)
	index.prefixLengths = slices.Compact(index.prefixLengths)
	return index
}

func networkOf(host string) netip.Prefix {
	if address := addressOf(host); address.IsValid() {
		return netip.PrefixFrom(address, address.BitLen())
	}
	network, _ := netip.ParsePrefix(host)
	return network
}

// matching yields the rules of every pattern that covers a resource.
func (x *aclIndex) matching(kind kmsg.ACLResourceType, name string) iter.Seq[[]rule] {
	return func(yield func([]rule) bool) {
		if !yield(x.rules[pattern{kind, name, false}]) || !yield(x.rules[pattern{kind, wildcard, false}]) {
			return
		}
		for _, n := range x.prefixLengths {
			if n > len(name) || !yield(x.rules[pattern{kind, name[:n], true}]) {
				return
			}
		}
	}
}

// applies reports whether the rule speaks of this identity doing op.
func (r *rule) applies(id *Identity, op kmsg.ACLOperation) bool {
	return (r.Principal == id.Principal || r.Principal == "User:"+wildcard) &&
		(r.Host == wildcard || r.Host == id.Host || r.network.Contains(id.address)) &&
		(r.Operation == op || r.Operation == kmsg.ACLOperationAll || r.allows() && implies(r.Operation, op))
}

func (r *rule) allows() bool { return r.Permission == kmsg.ACLPermissionTypeAllow }

func implies(granted, wanted kmsg.ACLOperation) bool {
	switch granted {
	case kmsg.ACLOperationRead, kmsg.ACLOperationWrite, kmsg.ACLOperationDelete, kmsg.ACLOperationAlter:
		return wanted == kmsg.ACLOperationDescribe
	case kmsg.ACLOperationAlterConfigs:
		return wanted == kmsg.ACLOperationDescribeConfigs
	default:
		return false
	}
}

func (a *Authorizer) unrestricted(id *Identity) bool {
	enforced := a.settings.Authorizer || a.authorizerUnset && a.index.image().NumACLs() > 0
	return !enforced || slices.Contains(a.settings.SuperUsers, id.Principal)
}

// Allows reports whether an identity may do op to a resource. A denial wins over
// any permission, but not over a super user.
func (a *Authorizer) Allows(id *Identity, op kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) bool {
	return a.unrestricted(id) || a.decide(id, op, kind, name, a.settings.AllowIfNoACL)
}

// decide goes by the ACLs alone, and returns ifNoACL for a resource that has none.
func (a *Authorizer) decide(id *Identity, op kmsg.ACLOperation, kind kmsg.ACLResourceType, name string, ifNoACL bool) bool {
	if a.index.image().ClusterID == "" {
		return false
	}
	allowed, hasACL := false, false
	for rules := range a.index.get().matching(kind, name) {
		for i := range rules {
			hasACL = true
			if r := &rules[i]; r.applies(id, op) {
				if allowed = r.allows(); !allowed {
					return false
				}
			}
		}
	}
	return allowed || !hasACL && ifNoACL
}

// AllowsAny reports whether there could be a resource of that kind to which the
// identity may do op. It takes time in proportion to the number of ACLs.
func (a *Authorizer) AllowsAny(id *Identity, op kmsg.ACLOperation, kind kmsg.ACLResourceType) bool {
	// No real resource has this in its name, so only broad patterns cover it.
	const unnamed = "\x00"
	if a.Allows(id, op, kind, unnamed) {
		return true
	}
	for p, rules := range a.index.get().rules {
		if p.kind != kind || !slices.ContainsFunc(rules, func(r rule) bool { return r.allows() && r.applies(id, op) }) {
			continue
		}
		name := p.name
		if p.prefixed {
			name += unnamed
		}
		if a.Allows(id, op, kind, name) {
			return true
		}
	}
	return false
}
