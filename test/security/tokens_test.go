package security

import (
	"encoding/base64"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/security/auth/authtest"
	"github.com/tidemark-log/tidemark/internal/testkit"
)

func tokenLogin(id string, password []byte) props {
	return props{
		"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "SCRAM-SHA-256",
		"sasl.jaas.config": fmt.Sprintf(`org.apache.kafka.common.security.scram.ScramLoginModule required username=%q password=%q tokenauth="true";`,
			id, base64.StdEncoding.EncodeToString(password)),
	}
}

func (c client) tokenIDs() (ids []string) {
	for _, t := range c.expect(&kmsg.DescribeDelegationTokenRequest{Version: 3}, nil).(*kmsg.DescribeDelegationTokenResponse).TokenDetails {
		ids = append(ids, t.TokenID)
	}
	return ids
}

func TestDelegationTokens(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := start(t, "x", withACLs(), props{
			"sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256", "delegation.token.secret.key": authtest.Secret, "allow.everyone.if.no.acl.found": "true",
			"delegation.token.expiry.time.ms": "60000", "delegation.token.max.lifetime.ms": "100000",
		})
		create := func(by client, req kmsg.CreateDelegationTokenRequest, want error) *kmsg.CreateDelegationTokenResponse {
			req.Version = 3
			return by.expect(&req, want).(*kmsg.CreateDelegationTokenResponse)
		}
		c.as("node").create("anns", "others")
		anns := []acl{allow("ann", kmsg.ACLOperationDescribe, onTopic, "anns"), allow("node", kmsg.ACLOperationDescribe, onTopic, "others")}
		c.as("node").setACLs(anns...)
		token := create(c.as("ann"), kmsg.CreateDelegationTokenRequest{}, nil)
		byToken, renew := tokenLogin(token.TokenID, token.HMAC), &kmsg.RenewDelegationTokenRequest{Version: 2, HMAC: token.HMAC, RenewTimeMillis: -1}
		if got := c.connect(brokerAt(1), byToken).topics(); !slices.Equal(got, []string{"anns"}) {
			t.Errorf("ann's token shows %v", got)
		}
		c.refusesConnection("a wrong password", brokerAt(1), tokenLogin(token.TokenID, []byte("guess")))

		// Only a login of one's own gives a token, and only an ACL gives another user's.
		create(c.connect(brokerAt(1), byToken), kmsg.CreateDelegationTokenRequest{}, kerr.DelegationTokenRequestNotAllowed)
		create(c.connect(anonymousAt), kmsg.CreateDelegationTokenRequest{}, kerr.DelegationTokenRequestNotAllowed)
		forAnn := kmsg.CreateDelegationTokenRequest{OwnerPrincipalType: new("User"), OwnerPrincipalName: new("ann")}
		create(c.as("bob"), forAnn, kerr.DelegationTokenAuthorizationFailed)
		c.as("bob").expect(renew, kerr.DelegationTokenOwnerMismatch)
		if ids := c.as("bob").tokenIDs(); len(ids) > 0 {
			t.Errorf("bob sees %v", ids)
		}
		c.as("node").setACLs(append(anns, allow("bob", kmsg.ACLOperationCreateTokens, kmsg.ACLResourceTypeUser, "User:ann"))...)
		second := create(c.as("bob"), forAnn, nil)
		open := c.connect(brokerAt(1), tokenLogin(second.TokenID, second.HMAC))
		c.as("bob").expect(&kmsg.ExpireDelegationTokenRequest{Version: 2, HMAC: second.HMAC, ExpiryPeriodMillis: -1}, nil)
		open.expectClosed(&kmsg.MetadataRequest{})
		c.refusesConnection("a token that was expired", brokerAt(1), tokenLogin(second.TokenID, second.HMAC))

		// A renewal lasts through a restart, and not beyond the greatest lifetime.
		time.Sleep(50 * time.Second)
		if got := c.as("ann").expect(renew, nil).(*kmsg.RenewDelegationTokenResponse).ExpiryTimestamp; got != token.MaxTimestamp {
			t.Errorf("it was renewed until %d, not %d", got, token.MaxTimestamp)
		}
		c.nodes[1].Kill()
		c.startAll()
		time.Sleep(time.Until(time.UnixMilli(token.MaxTimestamp - 1000)))
		testkit.Check(t, c.tryConnect(brokerAt(1), byToken))
		time.Sleep(time.Second)
		c.refusesConnection("a token past its time", brokerAt(1), byToken)
		c.as("ann").expect(renew, kerr.DelegationTokenExpired)
		create(c.as("bob"), kmsg.CreateDelegationTokenRequest{}, nil)
		if c.nodes[1].Image().Token(token.TokenID) != nil {
			t.Error("the expired token is still stored")
		}
	})
}

func TestDelegationTokensAreOffWithoutASecret(t *testing.T) {
	simulate(t, func(t *testing.T) {
		start(t, "x", withACLs()).as("ann").expect(&kmsg.CreateDelegationTokenRequest{Version: 3}, kerr.DelegationTokenAuthDisabled)
	})
}
