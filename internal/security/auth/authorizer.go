package auth

import (
	"net/netip"
	"slices"
	"strings"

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

// principals returns the names under which ACLs speak of the identity.
func (id *Identity) principals() [2]string { return [2]string{id.Principal, "User:" + wildcard} }

// addressOf returns an address that is not valid if host is none.
func addressOf(host string) netip.Addr {
	address, _ := netip.ParseAddr(host)
	return address.WithZone("").Unmap()
}

// Authorizer decides by ACLs, with Kafka's meaning (KIP-11, KIP-290). Until it has seen the
// cluster's metadata it allows only super users.
type Authorizer struct {
	settings config.Security
	image    func() *metadata.Image
	// authorizerUnset says that the settings neither turn ACLs on nor off. They are then
	// enforced as soon as there are any, so that a forgotten line opens nothing.
	authorizerUnset bool
}

func newAuthorizer(settings config.Security, image func() *metadata.Image) *Authorizer {
	return &Authorizer{settings: settings, image: image}
}

// applies reports whether an ACL of the identity's principal speaks of it doing op.
func applies(acl *metadata.ACL, id *Identity, op kmsg.ACLOperation) bool {
	return (acl.Operation == op || acl.Operation == kmsg.ACLOperationAll || allows(acl) && implies(acl.Operation, op)) &&
		(acl.Host == wildcard || acl.Host == id.Host || networkOf(acl.Host).Contains(id.address))
}

func allows(acl *metadata.ACL) bool { return acl.Permission == kmsg.ACLPermissionTypeAllow }

// networkOf reads an address or a range. Anything else contains no address.
func networkOf(host string) netip.Prefix {
	if strings.Contains(host, "/") {
		network, _ := netip.ParsePrefix(host)
		return network
	}
	address := addressOf(host)
	return netip.PrefixFrom(address, address.BitLen())
}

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
	enforced := a.settings.Authorizer || a.authorizerUnset && a.image().NumACLs() > 0
	return !enforced || slices.Contains(a.settings.SuperUsers, id.Principal)
}

// Allows reports whether an identity may do op to a resource. A denial wins over
// any permission, but not over a super user.
func (a *Authorizer) Allows(id *Identity, op kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) bool {
	return a.unrestricted(id) || a.decide(id, op, kind, name, a.settings.AllowIfNoACL)
}

// decide goes by the ACLs alone, and returns ifNoACL for a resource that has none.
func (a *Authorizer) decide(id *Identity, op kmsg.ACLOperation, kind kmsg.ACLResourceType, name string, ifNoACL bool) bool {
	image := a.image()
	if image.ClusterID == "" {
		return false
	}
	allowed, hasACL := false, false
	for pattern := range image.PatternsCovering(kind, name) {
		hasACL = true
		for _, principal := range id.principals() {
			for acl := range image.ACLsOn(pattern, principal) {
				if !applies(&acl, id, op) {
					continue
				}
				if allowed = allows(&acl); !allowed {
					return false
				}
			}
		}
	}
	return allowed || !hasACL && ifNoACL
}

// AllowsAny reports whether there could be a resource of that kind to which the
// identity may do op. It may look at all of the identity's ACLs.
func (a *Authorizer) AllowsAny(id *Identity, op kmsg.ACLOperation, kind kmsg.ACLResourceType) bool {
	// No real resource has this in its name, so only broad patterns cover it.
	const unnamed = "\x00"
	if a.Allows(id, op, kind, unnamed) {
		return true
	}
	for _, principal := range id.principals() {
		for acl := range a.image().ACLsOf(principal) {
			if acl.ResourceType != kind || !allows(&acl) || !applies(&acl, id, op) {
				continue
			}
			name := acl.ResourceName
			if acl.Pattern == kmsg.ACLResourcePatternTypePrefixed {
				name += unnamed
			}
			if a.Allows(id, op, kind, name) {
				return true
			}
		}
	}
	return false
}
