package console

import (
	"net"
	"net/http"
	"net/netip"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/security/auth"
)

// concurrentLogins bounds the processors that guesses at a password can take.
const concurrentLogins = 1

// admit serves the requests of those who may log in.
func (s *Server) admit(serve func(*visit) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		v := &visit{Server: s, w: w, r: r, node: s.Node()}
		err := v.login()
		if err == nil {
			err = serve(v)
		}
		if err != nil {
			http.Error(w, err.Error(), statusOf(err))
		}
	})
}

// scrape serves /metrics. Where no login is possible it asks for none, so that
// Prometheus works over plain HTTP, and leaves out every topic and group.
func (s *Server) scrape() http.Handler {
	admitted := s.admit((*visit).metrics)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if node := s.Node(); node != nil && node.Guard.Authenticates() && !confidential(r) {
			node.Metrics.Serve(w, r, stranger{})
			return
		}
		admitted.ServeHTTP(w, r)
	})
}

// stranger is a metrics.Viewer who is told no name.
type stranger struct{}

func (stranger) SeesTopic(string) bool { return false }
func (stranger) SeesGroup(string) bool { return false }

// confidential reports whether a password in the request would stay off the network.
func confidential(r *http.Request) bool { return r.TLS != nil || isLoopback(r.RemoteAddr) }

func isLoopback(address string) bool {
	parsed, err := netip.ParseAddrPort(address)
	return err == nil && parsed.Addr().IsLoopback()
}

// login checks every request anew, so that a removed user is out at once.
func (v *visit) login() error {
	host, _, _ := net.SplitHostPort(v.r.RemoteAddr)
	v.who = auth.NewIdentity(auth.Anonymous, host)
	if v.Certificates != nil {
		if user, err := v.Certificates.User(v.r.TLS); err == nil {
			v.who = auth.NewIdentity(user, host)
			return nil
		}
	}
	if v.node == nil || !v.node.Guard.Authenticates() {
		return nil
	}
	if !confidential(v.r) {
		// With no challenge, a browser asks for no password.
		return refuse(http.StatusForbidden, "A login from another machine needs TLS. Set tidemark.http.tls.enable=true, and use https.")
	}
	if user, password, ok := v.r.BasicAuth(); ok && v.checkPassword(user, password) {
		v.who = auth.NewIdentity(user, host)
		return nil
	}
	v.w.Header().Set("WWW-Authenticate", `Basic realm="Tidemark", charset="UTF-8"`)
	return refuse(http.StatusUnauthorized, "Log in as one of the cluster's PLAIN or SCRAM users, or with a client certificate.")
}

func (v *visit) checkPassword(user, password string) bool {
	select {
	case v.logins <- struct{}{}:
		defer func() { <-v.logins }()
		return v.node.Guard.CheckPassword(user, password)
	case <-v.r.Context().Done():
		return false
	}
}

// privateRecords is records, which a port that is open to the network for metrics
// and probes shows only to one who has logged in.
func (v *visit) privateRecords() (any, error) {
	if v.who.User == auth.Anonymous && !v.local && v.Controls == nil {
		return nil, refuse(http.StatusForbidden, "Records are shown only after a login, or if tidemark.http.listen is a loopback address. Use `tidemark consume`.")
	}
	return v.records()
}

func (v *visit) mayOnTopic(op kmsg.ACLOperation, name string) bool {
	return v.node.Guard.Allows(&v.who, op, kmsg.ACLResourceTypeTopic, name)
}

// SeesTopic implements metrics.Viewer.
func (v *visit) SeesTopic(name string) bool { return v.mayOnTopic(kmsg.ACLOperationDescribe, name) }

// SeesGroup implements metrics.Viewer.
func (v *visit) SeesGroup(id string) bool {
	return v.node.Guard.Allows(&v.who, kmsg.ACLOperationDescribe, kmsg.ACLResourceTypeGroup, id)
}

// requireCluster guards what tells of brokers, disks and controllers.
func (v *visit) requireCluster() error {
	if !v.node.Guard.Allows(&v.who, kmsg.ACLOperationDescribe, kmsg.ACLResourceTypeCluster, "kafka-cluster") {
		return refuse(http.StatusForbidden, "%s lacks the right to Describe the cluster, which this takes.", v.who.Principal)
	}
	return nil
}
