package auth

import (
	"context"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/subtle"
	"encoding/base64"
	"fmt"
	"hash"
	"slices"
	"strings"
	"sync"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

// fileIterations is Kafka's default, and its least.
const fileIterations = 4096

// scramServer serves SCRAM (RFC 5802, KIP-84) as Kafka does, where general libraries
// differ: names are not normalized, and the nonce that librdkafka sent before
// release 2.6.1 is accepted.
type scramServer struct {
	mechanism int8 // as the metadata numbers it
	hash      func() hash.Hash
	image     func() *metadata.Image
	// fromFile holds the users that the node's own JAAS text names. They come
	// before the metadata's, so that no change there can lock the nodes out.
	fromFile map[string]func() *metadata.Credential
	secret   []byte // makes the salts of those users, and of unknown ones

	delegation Delegation
}

func newScramServer(name string, passwords map[string]string, image func() *metadata.Image) *scramServer {
	s := &scramServer{
		mechanism: metadata.ScramSHA256, hash: sha256.New, image: image,
		fromFile: map[string]func() *metadata.Credential{}, secret: []byte(rand.Text()),
	}
	if name == ScramSHA512 {
		s.mechanism, s.hash = metadata.ScramSHA512, sha512.New
	}
	for user, password := range passwords {
		s.fromFile[user] = sync.OnceValue(func() *metadata.Credential { return s.derive(password, s.decoy(user)) })
	}
	return s
}

func (s *scramServer) mac(key []byte, text string) []byte {
	h := hmac.New(s.hash, key)
	h.Write([]byte(text))
	return h.Sum(nil)
}

func (s *scramServer) digest(b []byte) []byte {
	h := s.hash()
	h.Write(b)
	return h.Sum(nil)
}

// decoy is a credential that no proof matches, so that an unknown user fails at
// the same step as a wrong password.
func (s *scramServer) decoy(user string) *metadata.Credential {
	return &metadata.Credential{Salt: s.mac(s.secret, user)[:24], Iterations: fileIterations}
}

// derive returns a password's credential, with the salt and iterations of like.
func (s *scramServer) derive(password string, like *metadata.Credential) *metadata.Credential {
	c := &metadata.Credential{Salt: like.Salt, Iterations: like.Iterations}
	if salted, err := pbkdf2.Key(s.hash, password, c.Salt, int(c.Iterations), s.hash().Size()); err == nil {
		c.StoredKey, c.ServerKey = s.digest(s.mac(salted, "Client Key")), s.mac(salted, "Server Key")
	}
	return c
}

func (s *scramServer) credential(user string) *metadata.Credential {
	if own := s.fromFile[user]; own != nil {
		return own()
	}
	if stored := s.image().Credential(user, s.mechanism); stored != nil {
		return stored
	}
	return s.decoy(user)
}

func (s *scramServer) accepts(user, password string) bool {
	want := s.credential(user)
	return hmac.Equal(s.derive(password, want).StoredKey, want.StoredKey) && len(want.StoredKey) > 0
}

func (s *scramServer) begin(string) exchange {
	e := &scramExchange{scramServer: s}
	return func(_ context.Context, message []byte) ([]byte, *login, error) {
		if e.stored == nil {
			reply, err := e.first(string(message))
			return reply, nil, err
		}
		return e.final(string(message))
	}
}

// scramExchange is one conversation:
//
//	client: n,[a=user],n=user,r=nonce[,extensions]
//	server: r=nonce+more,s=salt,i=iterations
//	client: c=base64(header),r=nonce+more[,extensions],p=proof
//	server: v=signature
type scramExchange struct {
	*scramServer
	user, header       string
	clientNonce, nonce string
	transcript         string
	stored             *metadata.Credential
	byToken            bool // user is the id of a delegation token
}

func (e *scramExchange) first(message string) ([]byte, error) {
	fields := strings.SplitN(message, ",", 5)
	if len(fields) < 4 || fields[0] != "n" && fields[0] != "y" {
		return nil, errMalformed
	}
	name, hasName := strings.CutPrefix(fields[2], "n=")
	nonce, hasNonce := strings.CutPrefix(fields[3], "r=")
	switch {
	case !hasName || !hasNonce || name == "" || nonce == "":
		return nil, errMalformed
	case fields[1] != "" && fields[1] != "a="+name:
		return nil, errOtherIdentity
	}
	e.user, e.header = unescapeName(name), fields[0]+","+fields[1]+","
	e.clientNonce, e.nonce = nonce, nonce+rand.Text()
	if e.byToken = len(fields) == 5 && slices.Contains(strings.Split(fields[4], ","), "tokenauth=true"); e.byToken {
		e.stored = e.tokenCredential(e.user)
	} else {
		e.stored = e.credential(e.user)
	}
	reply := fmt.Sprintf("r=%s,s=%s,i=%d", e.nonce, base64.StdEncoding.EncodeToString(e.stored.Salt), e.stored.Iterations)
	e.transcript = message[len(e.header):] + "," + reply + ","
	return []byte(reply), nil
}

func unescapeName(name string) string {
	return strings.NewReplacer("=2C", ",", "=3D", "=").Replace(name)
}

func (e *scramExchange) final(message string) ([]byte, *login, error) {
	signed, proofText, _ := strings.Cut(message, ",p=")
	proof, err := base64.StdEncoding.DecodeString(proofText)
	fields := strings.SplitN(signed, ",", 3)
	if err != nil || len(proof) != e.hash().Size() || len(fields) < 2 ||
		fields[0] != "c="+base64.StdEncoding.EncodeToString([]byte(e.header)) ||
		fields[1] != "r="+e.nonce && fields[1] != "r="+e.clientNonce+e.nonce {
		return nil, nil, errMalformed
	}
	transcript := e.transcript + signed
	subtle.XORBytes(proof, proof, e.mac(e.stored.StoredKey, transcript))
	if !hmac.Equal(e.digest(proof), e.stored.StoredKey) {
		return nil, nil, wrongPassword(e.user)
	}
	signature := base64.StdEncoding.EncodeToString(e.mac(e.stored.ServerKey, transcript))
	if e.byToken {
		proved, err := e.tokenLogin(e.user)
		return []byte("v=" + signature), proved, err
	}
	proved := &login{user: e.user}
	if e.fromFile[e.user] == nil {
		proved.stored, proved.key = storedUser{e.user, e.mechanism}, e.stored.StoredKey
	}
	return []byte("v=" + signature), proved, nil
}
