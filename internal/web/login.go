package web

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/security/audit"
	"github.com/tidemark-log/tidemark/internal/security/auth"
)

// concurrentLogins bounds the processors that guesses at a password can take.
const concurrentLogins = 1

const challenge = `Basic realm="Tidemark", charset="UTF-8"`

// Access says who may use a route.
type Access int

const (
	// LoggedIn asks for a client certificate or a password, if the cluster's clients must log in.
	LoggedIn Access = iota
	// LoggedInIfSecure is LoggedIn, except where a password would cross the network in
	// the clear. Such a request is served with no login, and is allowed nothing.
	LoggedInIfSecure
	// Public is for probes, which come by any host name and with no password.
	Public
)

// Request is an HTTP request and its user.
type Request struct {
	*http.Request
	Identity auth.Identity
	// Guard is nil if no node is running, and on a Public route.
	Guard *auth.Guard
	// LoginSkipped is set if a LoggedInIfSecure route is served with no login.
	LoginSkipped bool
	// ByPassword is set if the user logged in with a password, and so can sign out.
	ByPassword bool
	// LoopbackOnly is set if the server listens on a loopback address.
	LoopbackOnly bool
}

// Allows reports whether the cluster's ACLs let the user do something.
func (r *Request) Allows(op kmsg.ACLOperation, resource kmsg.ACLResourceType, name string) bool {
	return r.Guard != nil && !r.LoginSkipped && r.Guard.Allows(&r.Identity, op, resource, name)
}

// AllowsOnCluster is Allows for the cluster resource.
func (r *Request) AllowsOnCluster(op kmsg.ACLOperation) bool {
	return r.Allows(op, kmsg.ACLResourceTypeCluster, "kafka-cluster")
}

// SeesTopic reports whether the user may describe a topic.
func (r *Request) SeesTopic(name string) bool {
	return r.Allows(kmsg.ACLOperationDescribe, kmsg.ACLResourceTypeTopic, name)
}

// SeesGroup reports whether the user may describe a group.
func (r *Request) SeesGroup(id string) bool {
	return r.Allows(kmsg.ACLOperationDescribe, kmsg.ACLResourceTypeGroup, id)
}

// RequireCluster guards what tells of brokers, disks and controllers.
func (r *Request) RequireCluster() error {
	if !r.AllowsOnCluster(kmsg.ACLOperationDescribe) {
		return Errorf(http.StatusForbidden, "%s lacks the right to Describe the cluster, which this takes.", r.Identity.Principal)
	}
	return nil
}

// login checks every request anew, so that a deleted user is out at once.
func (s *Server) login(w http.ResponseWriter, r *Request, access Access) error {
	host, _, _ := net.SplitHostPort(r.RemoteAddr)
	r.Identity = auth.NewIdentity(auth.Anonymous, host)
	if access == Public {
		return nil
	}
	r.Guard = s.options.Guard()
	if certificates := s.options.Certificates; certificates != nil {
		if user, err := certificates.User(r.TLS); err == nil {
			r.Identity = auth.NewIdentity(user, host)
			return nil
		}
	}
	if r.Guard == nil || !r.Guard.Authenticates() {
		return nil
	}
	if access == LoggedInIfSecure && r.Header.Get("Authorization") == "" && r.Guard.ServesAnonymous() {
		return nil // Security is being turned on, and the scraper has no login yet.
	}
	if r.TLS == nil && !isLoopback(r.RemoteAddr) {
		if r.LoginSkipped = access == LoggedInIfSecure; r.LoginSkipped {
			return nil
		}
		// With no challenge, a browser asks for no password.
		return Errorf(http.StatusForbidden, "A login from another machine needs TLS. Set tidemark.http.tls.enable=true, and use https.")
	}
	if user, password, ok := r.BasicAuth(); ok && s.checkPassword(r, user, password) {
		r.Identity, r.ByPassword = auth.NewIdentity(user, host), true
		return nil
	} else if ok && !signedOut(r.Request) {
		r.Guard.Audit.LoginFailed(audit.HTTP, host, "HTTP", fmt.Sprintf("%.100q is unknown, or gave a wrong password", user))
	}
	w.Header().Set("WWW-Authenticate", challenge)
	return Errorf(http.StatusUnauthorized, "Log in as one of the cluster's PLAIN or SCRAM users, or with a client certificate.")
}

func (s *Server) checkPassword(r *Request, user, password string) bool {
	select {
	case s.logins <- struct{}{}:
		defer func() { <-s.logins }()
		return r.Guard.CheckPassword(user, password)
	case <-r.Context().Done():
		return false
	}
}

func isLoopback(address string) bool {
	parsed, err := netip.ParseAddrPort(address)
	return err == nil && parsed.Addr().IsLoopback()
}
