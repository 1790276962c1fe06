package metadata

import (
	"fmt"
	"iter"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// ACL allows or denies one operation. Its pattern is literal or prefixed.
type ACL struct {
	ResourceType kmsg.ACLResourceType
	ResourceName string
	Pattern      kmsg.ACLResourcePatternType
	Principal    string
	Host         string
	Operation    kmsg.ACLOperation
	Permission   kmsg.ACLPermissionType
}

func (a ACL) key() string {
	return fmt.Sprintf("%d %q %d %q %q %d %d", a.ResourceType, a.ResourceName, a.Pattern, a.Principal, a.Host, a.Operation, a.Permission)
}

// ACLs yields all ACLs, those of one resource together.
func (m *Image) ACLs() iter.Seq[ACL] { return values(&m.acls) }

// HasACL reports whether exactly this ACL exists.
func (m *Image) HasACL(a ACL) bool {
	_, ok := m.acls.Get(a.key())
	return ok
}

// NumACLs returns how many ACLs exist.
func (m *Image) NumACLs() int { return m.acls.Len() }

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

// QuotaName is one part of a QuotaEntity. The zero value is an absent part.
type QuotaName struct {
	Set     bool // the entity has this part
	Default bool // it stands for every name that has no quota of its own
	Name    string
}

// QuotaEntity says whom a quota limits: a user, a client id, both, or an address.
type QuotaEntity struct{ User, ClientID, IP QuotaName }

func (e QuotaEntity) key() string {
	var key []byte
	for _, part := range []QuotaName{e.User, e.ClientID, e.IP} {
		c := codec{data: key}
		part.code(&c)
		key = c.data
	}
	return string(key)
}

// Quota returns the limits set on exactly this entity, such as
// producer_byte_rate, or nil.
func (m *Image) Quota(e QuotaEntity) map[string]float64 {
	if q, ok := m.quotas.Get(e.key()); ok {
		return q.Limits
	}
	return nil
}

// Quotas yields every entity that has limits.
func (m *Image) Quotas() iter.Seq2[QuotaEntity, map[string]float64] {
	return func(yield func(QuotaEntity, map[string]float64) bool) {
		m.quotas.Scan(func(_ string, q *QuotaRecord) bool { return yield(q.Entity, q.Limits) })
	}
}

// Stamp is an opaque value that can be compared with ==.
type Stamp struct{ unique *byte }

// AccessStamp is the same for two images only if their ACLs and quotas are, so
// that an index over those can tell at once whether it is out of date.
func (m *Image) AccessStamp() Stamp { return m.accessStamp }
