package auth

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"strings"
	"time"
)

// The supported SASL mechanisms.
const (
	Plain       = "PLAIN"
	ScramSHA256 = "SCRAM-SHA-256"
	ScramSHA512 = "SCRAM-SHA-512"
	OAuthBearer = "OAUTHBEARER"
	GSSAPI      = "GSSAPI"

	supportedMechanisms = "PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or GSSAPI"
	jaasKey             = "sasl.jaas.config"
)

// mechanism is the server's side of a SASL mechanism.
type mechanism interface {
	// begin starts the exchange with one client, at that address.
	begin(host string) exchange
}

// exchange takes the client's next message. It returns the reply and, once the
// client has proved itself, a login. Its errors are for the log, not the client,
// and never hold a secret.
type exchange func(ctx context.Context, message []byte) (reply []byte, proved *login, err error)

// login is who a client proved to be.
type login struct {
	user    string
	expires time.Time  // of the credential, or zero
	stored  storedUser // the credential, if it is one in the metadata
	key     []byte     // that credential's StoredKey
}

var (
	errMalformed     = errors.New("the message is malformed")
	errOtherIdentity = errors.New("the client asked to act as another user")
)

func wrongPassword(user string) error {
	return fmt.Errorf("the user %.100q is unknown or gave the wrong password", user)
}

// moduleFor returns the name of a mechanism's login module, or "".
func moduleFor(mechanism string) string {
	switch mechanism {
	case Plain:
		return "PlainLoginModule"
	case ScramSHA256, ScramSHA512:
		return "ScramLoginModule"
	case OAuthBearer:
		return "OAuthBearerLoginModule"
	case GSSAPI:
		return "Krb5LoginModule"
	}
	return ""
}

// listedUsers returns the passwords given as user_NAME="password".
func listedUsers(modules []loginModule, mechanism string) map[string]string {
	passwords := map[string]string{}
	for _, m := range modules {
		for option, password := range m.options {
			if user, ok := strings.CutPrefix(option, "user_"); ok && m.is(moduleFor(mechanism)) {
				passwords[user] = password
			}
		}
	}
	return passwords
}

// plainServer serves PLAIN (RFC 4616). It maps users to their passwords.
type plainServer map[string]string

func (p plainServer) begin(string) exchange {
	return func(_ context.Context, message []byte) ([]byte, *login, error) {
		fields := strings.SplitN(string(message), "\x00", 4)
		if len(fields) != 3 || fields[1] == "" || fields[2] == "" {
			return nil, nil, errMalformed
		}
		actAs, user, password := fields[0], fields[1], fields[2]
		if !p.accepts(user, password) {
			return nil, nil, wrongPassword(user)
		}
		if actAs != "" && actAs != user {
			return nil, nil, errOtherIdentity
		}
		return nil, &login{user: user}, nil
	}
}

func (p plainServer) accepts(user, password string) bool {
	want, known := p[user]
	// Comparing digests hides the length too.
	a, b := sha256.Sum256([]byte(want)), sha256.Sum256([]byte(password))
	return subtle.ConstantTimeCompare(a[:], b[:]) == 1 && known
}
