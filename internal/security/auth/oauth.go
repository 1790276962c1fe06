package auth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	jose "github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/tidemark-log/tidemark/internal/config"
)

const oauthPrefix = "sasl.oauthbearer."

// oauthServer serves OAUTHBEARER (RFC 7628, KIP-768) with signed JSON web tokens.
type oauthServer struct {
	keys      *signingKeys
	expected  jwt.Expected
	userClaim string
	skew      time.Duration
}

func newOAuthServer(s Settings, modules []loginModule, log *slog.Logger) (*oauthServer, error) {
	o := &oauthServer{
		expected: jwt.Expected{
			Issuer:      get(s, oauthPrefix+"expected.issuer"),
			AnyAudience: config.SplitList(get(s, oauthPrefix+"expected.audience")),
		},
		userClaim: cmp.Or(get(s, oauthPrefix+"sub.claim.name"), "sub"),
		skew:      duration(s, oauthPrefix+"clock.skew.seconds", time.Second, 30*time.Second),
	}
	var err error
	if o.keys, err = newSigningKeys(s, modules, log); err != nil {
		return nil, err
	}
	for _, claim := range []string{"issuer", "audience"} {
		key, waiver := oauthPrefix+"expected."+claim, oauthPrefix+"allow.unverified."+claim
		if get(s, key) == "" && !strings.EqualFold(get(s, waiver), "true") {
			return nil, s.Errorf(key, "name the %s that tokens must have, or set %s=true to accept any", claim, waiver)
		}
	}
	return o, nil
}

// begin follows the RFC in refusing in two steps: the server describes the
// error, and the client acknowledges it.
func (o *oauthServer) begin(string) exchange {
	var refusal error
	return func(ctx context.Context, message []byte) ([]byte, *login, error) {
		if refusal != nil {
			return nil, nil, refusal
		}
		actAs, token, err := parseBearer(string(message))
		if err != nil {
			return nil, nil, err
		}
		var proved *login
		if proved, refusal = o.verify(ctx, token); refusal != nil {
			return []byte(`{"status":"invalid_token"}`), nil, nil
		}
		if actAs != "" && actAs != proved.user {
			return nil, nil, errOtherIdentity
		}
		return nil, proved, nil
	}
}

// parseBearer reads "n,[a=user],^Aauth=Bearer token^A[key=value^A...]^A".
func parseBearer(message string) (actAs, token string, err error) {
	header, pairs, _ := strings.Cut(message, ",\x01")
	actAs, ok := strings.CutPrefix(header, "n,")
	for pair := range strings.SplitSeq(pairs, "\x01") {
		if scheme, token, _ := strings.Cut(pair, " "); ok && strings.EqualFold(scheme, "auth=Bearer") {
			return unescapeName(strings.TrimPrefix(actAs, "a=")), strings.TrimSpace(token), nil
		}
	}
	return "", "", errMalformed
}

func (o *oauthServer) verify(ctx context.Context, text string) (*login, error) {
	// Only public-key algorithms: with a shared-key one, the published key would sign.
	token, err := jwt.ParseSigned(text, []jose.SignatureAlgorithm{
		jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
	})
	if err != nil {
		return nil, errors.New("the token is not a JSON web token signed with a public-key algorithm")
	}
	var claims jwt.Claims
	var all map[string]any
	err = errors.New("no known key has its id")
	for _, key := range o.keys.find(ctx, token.Headers[0].KeyID) {
		if err = token.Claims(key, &claims, &all); err == nil {
			break
		}
	}
	if err == nil {
		err = claims.ValidateWithLeeway(o.expected.WithTime(time.Now()), o.skew)
	}
	if err != nil {
		return nil, fmt.Errorf("the token is not valid: %w", err)
	}
	user, _ := all[o.userClaim].(string)
	if strings.TrimSpace(user) == "" || claims.Expiry == nil {
		return nil, fmt.Errorf("the token lacks the claim exp or %s", o.userClaim)
	}
	expires := claims.Expiry.Time()
	if !expires.After(time.Now()) {
		expires = expires.Add(o.skew)
	}
	return &login{user: user, expires: expires}, nil
}
