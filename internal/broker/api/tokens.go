package api

import (
	"cmp"
	"crypto/rand"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/controller"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

const (
	userType = "User"
	// maxTokenNameBytes bounds the names of a token's owner and renewers together.
	maxTokenNameBytes = 4096
)

func (c *call) createToken(req *kmsg.CreateDelegationTokenRequest) kmsg.Response {
	resp := &kmsg.CreateDelegationTokenResponse{IssueTimestamp: -1, ExpiryTimestamp: -1, MaxTimestamp: -1, HMAC: []byte{}}
	resp.PrincipalType, resp.TokenRequesterPrincipalType = userType, userType
	resp.PrincipalName, resp.TokenRequesterPrincipalName = c.session.peer.User, c.session.peer.User
	token, err := c.newToken(req)
	if resp.ErrorCode = errcode.Of(err); err != nil {
		return resp
	}
	creation := &kmsg.CreateDelegationTokenRequest{Version: 3}
	creation.UnknownTags.Set(controller.TokenTag, metadata.Encode([]metadata.Record{&metadata.TokenRecord{Token: token}}, c.image.Level()))
	decided, err := forward[*kmsg.CreateDelegationTokenResponse](c, creation, 0)
	if err == nil {
		err = kerr.ErrorForCode(decided.ErrorCode)
	}
	if resp.ErrorCode = errcode.Of(err); err == nil {
		resp.PrincipalName, resp.TokenID, resp.HMAC = token.Owner, token.ID, c.Guard.Delegation().HMAC(token.ID)
		resp.IssueTimestamp, resp.ExpiryTimestamp, resp.MaxTimestamp = token.Issued, token.Expires, token.MaxExpires
	}
	return resp
}

// newToken returns the token that a request asks for, if the client may have it.
func (c *call) newToken(req *kmsg.CreateDelegationTokenRequest) (metadata.Token, error) {
	peer, settings := c.session.peer, c.Guard.Delegation()
	var id [16]byte
	_, _ = rand.Read(id[:]) // Never fails.
	t := metadata.Token{ID: metadata.FormatID(id), Owner: peer.User, Requester: peer.User, Issued: time.Now().UnixMilli()}
	lifetime := atMost(req.MaxLifetimeMillis, settings.MaxLifetime)
	t.MaxExpires, t.Expires = t.Issued+lifetime, t.Issued+atMost(lifetime, settings.RenewInterval)
	allUsers := true
	if name := req.OwnerPrincipalName; name != nil && *name != "" {
		t.Owner, allUsers = *name, req.OwnerPrincipalType != nil && *req.OwnerPrincipalType == userType
	}
	size := len(t.Owner)
	for _, r := range req.Renewers {
		t.Renewers, size = append(t.Renewers, r.PrincipalName), size+len(r.PrincipalName)+1
		allUsers = allUsers && r.PrincipalType == userType
	}
	switch err := peer.RequireTokenRequests(); {
	case err != nil:
		return t, err
	case t.Owner != peer.User && !c.Guard.Grants(&peer.Identity, kmsg.ACLOperationCreateTokens, kmsg.ACLResourceTypeUser, userType+":"+t.Owner):
		c.refused(kmsg.ACLOperationCreateTokens, resource{kmsg.ACLResourceTypeUser, t.Owner})
		return t, kerr.DelegationTokenAuthorizationFailed
	case !allUsers:
		return t, kerr.InvalidPrincipalType
	case size > maxTokenNameBytes:
		return t, kerr.InvalidRequest
	case c.image.Level() < metadata.Level2:
		return t, kerr.UnsupportedVersion
	}
	return t, nil
}

// atMost returns the milliseconds that were asked for, or the limit if they are none or more.
func atMost(asked int64, limit time.Duration) int64 {
	if asked <= 0 {
		return limit.Milliseconds()
	}
	return min(asked, limit.Milliseconds())
}

// managedToken returns the id of the token with that password, if the client may renew and expire it.
func (c *call) managedToken(password []byte) ([]byte, error) {
	if err := c.session.peer.RequireTokenRequests(); err != nil {
		return nil, err
	}
	token := c.Guard.Delegation().Find(c.image, password)
	switch {
	case token == nil:
		return nil, kerr.DelegationTokenNotFound
	case !token.ManagedBy(c.session.peer.User):
		return nil, kerr.DelegationTokenOwnerMismatch
	}
	return []byte(token.ID), nil
}

func (c *call) renewToken(req *kmsg.RenewDelegationTokenRequest) kmsg.Response {
	id, err := c.managedToken(req.HMAC)
	renewal := &kmsg.RenewDelegationTokenRequest{Version: 2, HMAC: id, RenewTimeMillis: atMost(req.RenewTimeMillis, c.Guard.Delegation().RenewInterval)}
	resp, err := forwardIf[*kmsg.RenewDelegationTokenResponse](c, err, renewal)
	if err != nil {
		return &kmsg.RenewDelegationTokenResponse{ErrorCode: errcode.Of(err), ExpiryTimestamp: -1}
	}
	c.auditToken(id, resp.ErrorCode, resp.ExpiryTimestamp)
	return resp
}

func (c *call) expireToken(req *kmsg.ExpireDelegationTokenRequest) kmsg.Response {
	id, err := c.managedToken(req.HMAC)
	expiry := &kmsg.ExpireDelegationTokenRequest{Version: 2, HMAC: id, ExpiryPeriodMillis: req.ExpiryPeriodMillis}
	resp, err := forwardIf[*kmsg.ExpireDelegationTokenResponse](c, err, expiry)
	if err != nil {
		return &kmsg.ExpireDelegationTokenResponse{ErrorCode: errcode.Of(err), ExpiryTimestamp: -1}
	}
	c.auditToken(id, resp.ErrorCode, resp.ExpiryTimestamp)
	return resp
}

func (c *call) describeTokens(req *kmsg.DescribeDelegationTokenRequest) kmsg.Response {
	resp := kmsg.NewPtrDescribeDelegationTokenResponse()
	if resp.ErrorCode = errcode.Of(c.session.peer.RequireTokenRequests()); resp.ErrorCode != 0 {
		return resp
	}
	asked := map[string]bool{}
	for _, owner := range req.Owners {
		asked[owner.PrincipalName] = cmp.Or(asked[owner.PrincipalName], owner.PrincipalType == userType)
	}
	isAsked := func(user string) bool { return asked[user] }
	settings, now := c.Guard.Delegation(), time.Now()
	for t := range c.image.Tokens() {
		selected := req.Owners == nil || asked[t.Owner] || asked[t.Requester] || slices.ContainsFunc(t.Renewers, isAsked)
		if selected && t.ValidAt(now) && c.maySeeToken(t) {
			resp.TokenDetails = append(resp.TokenDetails, describeToken(t, settings.HMAC(t.ID)))
		}
	}
	return resp
}

// maySeeToken guards the token's password too.
func (c *call) maySeeToken(t *metadata.Token) bool {
	id := &c.session.peer.Identity
	return t.ManagedBy(id.User) || c.Guard.Grants(id, kmsg.ACLOperationDescribe, kmsg.ACLResourceTypeDelegationToken, t.ID) ||
		c.Guard.Grants(id, kmsg.ACLOperationDescribeTokens, kmsg.ACLResourceTypeUser, userType+":"+t.Owner)
}

func describeToken(t *metadata.Token, password []byte) kmsg.DescribeDelegationTokenResponseTokenDetail {
	detail := kmsg.DescribeDelegationTokenResponseTokenDetail{
		PrincipalType: userType, PrincipalName: t.Owner, TokenRequesterPrincipalType: userType, TokenRequesterPrincipalName: t.Requester,
		IssueTimestamp: t.Issued, ExpiryTimestamp: t.Expires, MaxTimestamp: t.MaxExpires, TokenID: t.ID, HMAC: password,
	}
	for _, name := range t.Renewers {
		detail.Renewers = append(detail.Renewers, kmsg.DescribeDelegationTokenResponseTokenDetailRenewer{PrincipalType: userType, PrincipalName: name})
	}
	return detail
}
