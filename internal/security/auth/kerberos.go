package auth

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/jcmturner/gokrb5/v8/iana/flags"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/types"
)

// maxClockSkew is the default of every Kerberos library.
const maxClockSkew = 5 * time.Minute

// kerberosServer serves GSSAPI (RFC 4752, KIP-12). It needs its keytab, and never the KDC.
type kerberosServer struct {
	login   kerberosLogin
	names   kerberosNames
	replays *replayCache
}

func newKerberosServer(s Settings, modules []loginModule, replays *replayCache) (*kerberosServer, error) {
	own, err := kerberosLoginOf(s, modules)
	if err == nil && own.keytab == "" {
		err = s.Errorf(jaasKey, `%s needs a keytab, as in: %s. For another mechanism, set sasl.enabled.mechanisms`, nameOf(GSSAPI), kerberosExample)
	}
	if err != nil {
		return nil, err
	}
	if _, err := own.keys(); err != nil {
		return nil, s.Errorf(jaasKey, "%v", err)
	}
	names, err := newKerberosNames(s, own.defaultRealm)
	return &kerberosServer{own, names, replays}, err
}

// ownUser returns who this node is when it logs in with the same keytab, or "".
func (k *kerberosServer) ownUser() string {
	user, _ := k.names.userOf(k.login.name, k.login.realm) // A principal that no rule maps is refused when a peer shows it.
	return user
}

func (k *kerberosServer) begin(host string) exchange {
	e := &kerberosExchange{kerberosServer: k, host: host}
	return func(_ context.Context, message []byte) (reply []byte, proved *login, err error) {
		defer recoverMalformed(&err)
		switch {
		case e.user == "":
			reply, err = e.accept(message)
		case !e.offered:
			reply, err = e.offer()
		default:
			// The rest of the message names whom to act as. Kafka ignores that too.
			if err = e.context.readNoLayer(message, fromInitiator); err == nil {
				proved = &login{user: e.user}
			}
		}
		return reply, proved, err
	}
}

// kerberosExchange is one conversation:
//
//	client: a ticket, and an authenticator
//	server: proof that it could read them (only if the client asks; the client then sends nothing)
//	server: the security layers that it offers, signed
//	client: the layer that it takes, signed
type kerberosExchange struct {
	*kerberosServer
	host    string
	user    string
	context gssContext
	offered bool
}

func (e *kerberosExchange) accept(message []byte) ([]byte, error) {
	var req messages.APReq
	body, err := unframeToken(message, tokenAPRequest)
	if err != nil || req.Unmarshal(body) != nil {
		return nil, errMalformed
	}
	if err := e.verify(&req); err != nil {
		return nil, err
	}
	// The KDC vouches only for the ticket. The client writes the authenticator's realm itself.
	ticket := req.Ticket.DecryptedEncPart
	if e.user, err = e.names.userOf(ticket.CName, ticket.CRealm); err != nil {
		return nil, err
	}
	e.context = gssContext{key: ticket.Key, sequence: uint32(req.Authenticator.SeqNumber)}
	if len(req.Authenticator.SubKey.KeyValue) > 0 {
		e.context.key = req.Authenticator.SubKey
	}
	if types.IsFlagSet(&req.APOptions, flags.APOptionMutualRequired) {
		return apReply(req.Authenticator, ticket.Key)
	}
	return e.offer()
}

func (e *kerberosExchange) verify(req *messages.APReq) error {
	service := req.Ticket.SName
	if !e.login.isAny() && (!service.Equal(e.login.name) || req.Ticket.Realm != e.login.realm) {
		return fmt.Errorf("the ticket is for %.100q, and this node is %s", service.PrincipalNameString()+"@"+req.Ticket.Realm, e.login)
	}
	keys, err := e.login.keys()
	if err != nil {
		return err
	}
	if ok, err := req.Verify(keys, maxClockSkew, types.HostAddressFromNetIP(net.ParseIP(e.host)), nil); !ok {
		return fmt.Errorf("the ticket is refused: %.300q", fmt.Sprint(err))
	}
	return e.replays.add(req.EncryptedAuthenticator.Cipher, time.Now())
}

func (e *kerberosExchange) offer() ([]byte, error) {
	e.offered = true
	return e.context.writeNoLayer(fromAcceptor)
}

// recoverMalformed turns a panic of the Kerberos library, which trusts some of the
// lengths in its input, into an error.
func recoverMalformed(err *error) {
	if recover() != nil {
		*err = errMalformed
	}
}

// maxReplays allows for over 1,000 logins a second.
const maxReplays = 1 << 20

// replayCache remembers authenticators for as long as their time would be accepted.
// The library's own is global, unbounded, and has a goroutine that never ends.
type replayCache struct {
	mu           sync.Mutex
	newer, older map[[16]byte]bool
	rotateAt     time.Time
}

func (c *replayCache) add(authenticator []byte, now time.Time) error {
	sum := sha256.Sum256(authenticator)
	digest := [16]byte(sum[:])
	c.mu.Lock()
	defer c.mu.Unlock()
	if now.After(c.rotateAt) {
		c.newer, c.older, c.rotateAt = map[[16]byte]bool{}, c.newer, now.Add(2*maxClockSkew)
	}
	switch {
	case c.newer[digest] || c.older[digest]:
		return errors.New("the authenticator was used before")
	case len(c.newer) >= maxReplays:
		return fmt.Errorf("there were %d Kerberos logins within %v, and no more can be checked for replays", maxReplays, 2*maxClockSkew)
	}
	c.newer[digest] = true
	return nil
}
