package metadata

import "iter"

// SCRAM mechanisms, numbered as in Kafka's protocol.
const (
	ScramSHA256 int8 = 1
	ScramSHA512 int8 = 2
)

// Credential lets a server check a user's SCRAM proof. It cannot be used to
// log in, but must still be kept secret.
type Credential struct {
	User       string
	Mechanism  int8
	Iterations int32
	Salt       []byte
	StoredKey  []byte
	ServerKey  []byte
}

func credentialKey(user string, mechanism int8) string {
	return user + string([]byte{0, byte(mechanism)})
}

// Credential returns a user's credential for a mechanism, or nil.
func (m *Image) Credential(user string, mechanism int8) *Credential {
	c, _ := m.credentials.Get(credentialKey(user, mechanism))
	return c
}

// Credentials yields all credentials by user, then mechanism.
func (m *Image) Credentials() iter.Seq[*Credential] { return values(&m.credentials) }

// HasCredentials reports whether any user has a credential.
func (m *Image) HasCredentials() bool { return m.credentials.Len() > 0 }
