package auth

import (
	"crypto/x509"
	"fmt"
	"net"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/config"
)

const superUsersKey = "super.users"

// forNodes reports whether nodes use the listener among themselves.
func (g *Guard) forNodes(listener string) bool {
	return listener == g.config.InterBrokerListener || g.forControllers(listener)
}

func (g *Guard) forControllers(listener string) bool {
	return slices.Contains(g.config.ControllerListeners, listener)
}

// addOwnUser notes who this node is on one of the nodes' listeners. A peer that
// proves to be the same user is a node too.
func (g *Guard) addOwnUser(built *listener, l config.Listener) error {
	if usesSASL(l.Protocol) {
		_, mechanism := g.mechanismFor(l.Name)
		if mechanism == OAuthBearer && len(g.settings.SuperUsers) == 0 && !g.config.Standalone() {
			return g.file.Errorf(superUsersKey, "name the user in the nodes' tokens, as in User:node, so that they can be told from clients")
		}
		if kerberos, ok := built.mechanisms[mechanism].(*kerberosServer); ok {
			built.ownUser = kerberos.ownUser()
			return nil
		}
		modules, err := g.modules(l.Name, mechanism)
		built.ownUser = ownModule(modules, mechanism).options["username"]
		return err
	}
	if !built.certificates {
		return nil
	}
	identity, err := loadIdentity(g.config.ListenerSettings(l.Name))
	if err != nil {
		return err
	}
	certificate, err := x509.ParseCertificate(identity.Certificate[0])
	if err == nil {
		// A subject that no rule maps is refused when a peer shows it.
		built.ownUser, _ = certificateUser(certificate, built.rules)
	}
	return err
}

// RequireNode returns why the peer is not taken for a node of the cluster, or
// nil. A user does not count as one for a missing authorizer, nor through
// allow.everyone.if.no.acl.found.
func (s *Session) RequireNode() error {
	g := s.guard
	switch {
	case s.node:
		return nil
	case s.stored.isToken():
		return tokenIsNoNode(s.Principal)
	case !s.proved:
		// Admit has refused it already, unless nodes prove nothing here.
		if !g.settings.Authorizer || g.Allows(&s.Identity, kmsg.ACLOperationClusterAction, kmsg.ACLResourceTypeCluster, clusterName) {
			return nil
		}
	case s.listener.isOwnUser(s.User) || slices.Contains(g.settings.SuperUsers, s.Principal) || g.isNodeCertificate(s.certificate):
		s.node = true
		return nil
	case g.decide(&s.Identity, kmsg.ACLOperationClusterAction, kmsg.ACLResourceTypeCluster, clusterName, false):
		return nil
	}
	return fmt.Errorf("it takes the ClusterAction right, which %s lacks; if that is a node, add it to super.users", s.Principal)
}

func (l *listener) isOwnUser(user string) bool {
	return user != "" && (user == l.ownUser || l.acceptsSecret && user == secretUser)
}

// isNodeCertificate reports whether a certificate is valid for the host of a known
// node. That stands in for super.users where there are neither those nor ACLs.
func (g *Guard) isNodeCertificate(certificate *x509.Certificate) bool {
	if certificate == nil || g.settings.Authorizer || len(g.settings.SuperUsers) > 0 {
		return false
	}
	addresses := slices.Clone(g.config.Quorum.BootstrapServers)
	for _, voter := range g.config.Quorum.Voters {
		addresses = append(addresses, voter.Address)
	}
	for b := range g.image().Brokers() {
		addresses = append(addresses, b.InternalAddress())
	}
	return slices.ContainsFunc(addresses, func(address string) bool {
		host, _, _ := net.SplitHostPort(address)
		return verifyHost(certificate, host) == nil
	})
}
