package controller

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// A controller lacks the secret of delegation tokens, so brokers build the requests that they
// forward anew. A creation has an encoded TokenRecord in TokenTag, and the others
// have the token's id in place of its HMAC.
const (
	// TokenTag is a tagged field, far above Kafka's own.
	TokenTag = 10082

	// Every broker keeps all tokens in memory, and searches them for a renewal.
	maxTokens             = 50_000
	maxTokensPerRequester = 10_000
)

// createToken also removes the tokens that have expired, so nothing has to look for them on a timer.
func (d *decision) createToken(req *kmsg.CreateDelegationTokenRequest) kmsg.Response {
	resp := kmsg.NewPtrCreateDelegationTokenResponse()
	var created *metadata.TokenRecord
	req.UnknownTags.Each(func(tag uint32, value []byte) {
		if records, _ := metadata.Decode(value); tag == TokenTag && len(records) == 1 {
			created, _ = records[0].(*metadata.TokenRecord)
		}
	})
	if created == nil || d.image().Level() < metadata.Level2 {
		resp.ErrorCode = kerr.InvalidRequest.Code
		return resp
	}
	if d.image().Token(created.ID) != nil { // by an earlier copy of the request
		return resp
	}
	var expired []metadata.Record
	all, own := 0, 0
	for t := range d.image().Tokens() {
		switch {
		case t.ValidAt(d.now):
			if all++; t.Requester == created.Requester {
				own++
			}
		case len(expired) < MaxGroup:
			expired = append(expired, tokenRemoval(t))
		}
	}
	if all >= maxTokens || own >= maxTokensPerRequester {
		resp.ErrorCode = kerr.PolicyViolation.Code
		return resp
	}
	for _, removal := range expired {
		d.write(removal)
	}
	d.write(created)
	return resp
}

func tokenRemoval(t *metadata.Token) metadata.Record {
	return &metadata.TokenRecord{Token: metadata.Token{ID: t.ID}, Removed: true}
}

func (d *decision) renewToken(req *kmsg.RenewDelegationTokenRequest) kmsg.Response {
	expires, err := d.setTokenExpiry(string(req.HMAC), req.RenewTimeMillis)
	return &kmsg.RenewDelegationTokenResponse{ErrorCode: errcode.Of(err), ExpiryTimestamp: expires}
}

func (d *decision) expireToken(req *kmsg.ExpireDelegationTokenRequest) kmsg.Response {
	expires, err := d.setTokenExpiry(string(req.HMAC), req.ExpiryPeriodMillis)
	return &kmsg.ExpireDelegationTokenResponse{ErrorCode: errcode.Of(err), ExpiryTimestamp: expires}
}

// setTokenExpiry removes the token unless the period is positive.
func (d *decision) setTokenExpiry(id string, periodMillis int64) (expires int64, err error) {
	token, now := d.image().Token(id), d.now.UnixMilli()
	switch {
	case token == nil && periodMillis <= 0:
		return now, d.unlessResent(kerr.DelegationTokenNotFound)
	case token == nil:
		return -1, kerr.DelegationTokenNotFound
	case periodMillis <= 0:
		d.write(tokenRemoval(token))
		return now, nil
	case !token.ValidAt(d.now):
		return -1, kerr.DelegationTokenExpired
	}
	changed := &metadata.TokenRecord{Token: *token}
	changed.Expires = now + min(periodMillis, token.MaxExpires-now)
	d.write(changed)
	return changed.Expires, nil
}
