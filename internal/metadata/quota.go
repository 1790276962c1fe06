package metadata

import (
	"iter"
	"net/netip"
)

// QuotaName is one part of a QuotaEntity. The zero value is an absent part.
type QuotaName struct {
	Set     bool // the entity has this part
	Default bool // it stands for every name that has no quota of its own
	Name    string
}

// Less gives names a fixed order.
func (n QuotaName) Less(other QuotaName) bool {
	switch {
	case n.Set != other.Set:
		return other.Set
	case n.Default != other.Default:
		return other.Default
	}
	return n.Name < other.Name
}

// QuotaEntity says whom a quota limits: a user, a client id, both, or an address.
type QuotaEntity struct{ User, ClientID, IP QuotaName }

// quota is an entity's limits. All spellings of one address sort together: Java writes
// ::1 as 0:0:0:0:0:0:0:1.
type quota struct {
	QuotaEntity
	address netip.Addr // of IP, if that names one
	limits  map[string]float64
}

func newQuota(e QuotaEntity, limits map[string]float64) quota {
	q := quota{QuotaEntity: e, limits: limits}
	if e.IP.Name != "" {
		address, _ := netip.ParseAddr(e.IP.Name)
		q.address = address.WithZone("").Unmap()
	}
	return q
}

func (q quota) Less(other quota) bool {
	switch {
	case q.User != other.User:
		return q.User.Less(other.User)
	case q.ClientID != other.ClientID:
		return q.ClientID.Less(other.ClientID)
	case q.address != other.address:
		return q.address.Less(other.address)
	}
	return q.IP.Less(other.IP)
}

// Quota returns the limits set on exactly this entity, such as
// producer_byte_rate, or nil.
func (m *Image) Quota(e QuotaEntity) map[string]float64 {
	q, _ := m.quotas.get(newQuota(e, nil))
	return q.limits
}

// QuotaLimit returns one of an entity's limits. If an address has it under two
// spellings, the lower holds.
func (m *Image) QuotaLimit(e QuotaEntity, key string) (lowest float64, found bool) {
	from := newQuota(e, nil)
	if !from.address.IsValid() {
		lowest, found = m.Quota(e)[key]
		return lowest, found
	}
	from.IP = QuotaName{}
	m.quotas.ascend(from, func(q quota) bool {
		if q.address != from.address {
			return false
		}
		if limit, ok := q.limits[key]; ok && (!found || limit < lowest) {
			lowest, found = limit, true
		}
		return true
	})
	return lowest, found
}

// HasQuotas reports whether any entity has limits.
func (m *Image) HasQuotas() bool { return m.quotas.len() > 0 }

// Quotas yields every entity that has limits.
func (m *Image) Quotas() iter.Seq2[QuotaEntity, map[string]float64] {
	return func(yield func(QuotaEntity, map[string]float64) bool) {
		m.quotas.all()(func(q quota) bool { return yield(q.QuotaEntity, q.limits) })
	}
}
