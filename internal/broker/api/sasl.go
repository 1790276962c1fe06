package api

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
	"github.com/tidemark-log/tidemark/internal/security/audit"
	"github.com/tidemark-log/tidemark/internal/security/auth"
)

func (c *call) saslHandshake(req *kmsg.SASLHandshakeRequest) kmsg.Response {
	err := c.session.peer.Handshake(req.Mechanism)
	c.session.beforeReady = !c.ready() || c.image.ClusterID == ""
	switch {
	case err != nil && c.session.peer.Mechanisms() != nil:
		c.Guard.Audit.LoginFailed(audit.SASL, c.session.peer.Host, c.req.Conn.Listener, err.Error())
		c.req.Conn.CloseAfterReplies(err)
	case err == nil && req.Version == 0:
		c.req.Conn.ExpectToken()
	}
	return &kmsg.SASLHandshakeResponse{ErrorCode: errcode.Of(err), SupportedMechanisms: c.session.peer.Mechanisms()}
}

func (c *call) saslAuthenticate(req *kmsg.SASLAuthenticateRequest) kmsg.Response {
	resp := &kmsg.SASLAuthenticateResponse{SASLAuthBytes: []byte{}}
	step, err := c.authenticate(req.SASLAuthBytes)
	switch {
	case err == nil:
		resp.SASLAuthBytes, resp.SessionLifetimeMillis = step.Reply, step.Lifetime.Milliseconds()
		return resp
	case c.session.beforeReady && errors.Is(err, kerr.SaslAuthenticationFailed):
		// The user may be in metadata that has not come yet. Clients give up for
		// good on a refusal, but try again after a close.
		c.req.Drop(err)
		return nil
	case c.session.peer.Mechanisms() != nil:
		c.req.Conn.CloseAfterReplies(err)
	}
	resp.ErrorCode, resp.ErrorMessage = errcode.Of(err), new("Authentication failed: invalid credentials")
	if errors.Is(err, kerr.IllegalSaslState) {
		resp.ErrorMessage = new("No SASL exchange is in progress.")
	}
	return resp
}

// saslToken serves the bare frames that follow a version 0 handshake. They have
// no place for an error.
func (c *call) saslToken() {
	step, err := c.authenticate(c.req.Body)
	if err != nil {
		c.req.Drop(err)
		return
	}
	if !step.Done {
		c.req.Conn.ExpectToken()
	}
	if step.Silent {
		c.req.NoReply()
		return
	}
	c.req.ReplyBytes(step.Reply)
}

func (c *call) authenticate(message []byte) (auth.Step, error) {
	step, err := c.session.peer.Authenticate(c.context(), message)
	if step.Done {
		c.req.Conn.Authenticated()
		c.session.counted.Name(status.Client{User: c.session.peer.User, ClientID: c.req.ClientID})
		c.session.peer.OnRevoked(c.req.Conn.Close)
	}
	if errors.Is(err, kerr.SaslAuthenticationFailed) {
		if !c.session.beforeReady {
			c.Guard.Audit.LoginFailed(audit.SASL, c.session.peer.Host, c.req.Conn.Listener, err.Error())
		}
		_ = wait.Sleep(c.context(), c.Config().Security.FailedAuthenticationDelay) // or until the client goes
	}
	return step, err
}
