package console

import (
	"net"
	"net/http"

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
