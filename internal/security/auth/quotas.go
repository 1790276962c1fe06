package auth

import (
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// Quota is something that is limited per second. Its value is Kafka's key.
type Quota string

// The quotas, each with the unit in which it is charged.
const (
	ProducedBytes Quota = "producer_byte_rate"
	FetchedBytes  Quota = "consumer_byte_rate"
	RequestTime   Quota = "request_percentage"       // hundredths of a second
	Mutations     Quota = "controller_mutation_rate" // partitions created or deleted
	Connections   Quota = "connection_creation_rate" // by address
)

// maxBuckets bounds the memory that clients can take by inventing client ids.
// Beyond it, those that fall under one default share a bucket.
const maxBuckets = 100_000

// Quotas meters clients against the limits in the metadata (KIP-13). Each limit is a
// token bucket that holds as much as Kafka's windows let through at once, and
// that may go into debt: the work is done, and the client is then throttled.
type Quotas struct {
	burst time.Duration
	image func() *metadata.Image

	mu      sync.Mutex
	buckets map[bucketKey]bucket
	swept   time.Time
}

type limitKey struct {
	quota  Quota
	entity metadata.QuotaEntity
}

func (k limitKey) in(image *metadata.Image) (float64, bool) {
	return image.QuotaLimit(k.entity, string(k.quota))
}

// bucketKey is a limit, and the names that fill in its defaults.
type bucketKey struct {
	limitKey
	user, clientID, host string
}

type bucket struct {
	spent float64 // what has been charged and has not yet drained away
	at    time.Time
}

func newQuotas(settings config.Security, image func() *metadata.Image) *Quotas {
	return &Quotas{
		burst:   time.Duration(max(settings.QuotaWindows-1, 1)) * settings.QuotaWindow,
		image:   image,
		buckets: map[bucketKey]bucket{},
	}
}

// Active reports whether any quota is set.
func (q *Quotas) Active() bool { return q.image().HasQuotas() }

// findLimit returns the most specific limit on a client, in Kafka's order.
func findLimit(image *metadata.Image, quota Quota, id *Identity, clientID string) (key bucketKey, rate float64, ok bool) {
	choices := func(name string) [3]metadata.QuotaName {
		return [3]metadata.QuotaName{{Set: true, Name: name}, {Set: true, Default: true}, {}}
	}
	key.quota = quota
	if quota == Connections {
		for _, key.entity.IP = range choices(id.Host) {
			if rate, ok = key.in(image); ok {
				key.host = id.Host
				return key, rate, true
			}
		}
		return key, 0, false
	}
	for _, key.entity.User = range choices(id.User) {
		for _, key.entity.ClientID = range choices(clientID) {
			if rate, ok = key.in(image); ok {
				key.user, key.clientID = ifSet(key.entity.User, id.User), ifSet(key.entity.ClientID, clientID)
				return key, rate, true
			}
		}
	}
	return key, 0, false
}

// ifSet returns the name by which a part of an entity tells clients apart.
func ifSet(part metadata.QuotaName, name string) string {
	const longest = 256 // Client ids are the client's to choose, and are kept.
	if !part.Set {
		return ""
	}
	if len(name) > longest {
		return strings.Clone(name[:longest])
	}
	return name
}

// Burst returns the most that a client may use at once, if it has that quota.
func (q *Quotas) Burst(quota Quota, id *Identity, clientID string) (float64, bool) {
	_, rate, ok := findLimit(q.image(), quota, id, clientID)
	return rate * q.burst.Seconds(), ok
}

// Charge records that a client used an amount, and returns how long it must
// now wait.
func (q *Quotas) Charge(quota Quota, id *Identity, clientID string, amount float64) time.Duration {
	image := q.image()
	key, rate, ok := findLimit(image, quota, id, clientID)
	if !ok {
		return 0
	}
	now := time.Now()
	q.mu.Lock()
	defer q.mu.Unlock()
	q.sweep(image, now)
	b, known := q.buckets[key]
	if !known && len(q.buckets) >= maxBuckets {
		key = bucketKey{limitKey: key.limitKey}
		b = q.buckets[key]
	}
	b = bucket{max(b.left(rate, now)+amount, 0), now}
	q.buckets[key] = b

	const longestWait = time.Hour
	debt := b.spent - rate*q.burst.Seconds()
	if debt <= 0 {
		return 0
	}
	return time.Duration(min(debt/rate, longestWait.Seconds()) * float64(time.Second))
}

func (b bucket) left(rate float64, now time.Time) float64 {
	return max(b.spent-rate*now.Sub(b.at).Seconds(), 0)
}

// sweep now and then forgets the buckets that have drained or lost their limit.
func (q *Quotas) sweep(image *metadata.Image, now time.Time) {
	if now.Sub(q.swept) < time.Minute {
		return
	}
	q.swept = now
	maps.DeleteFunc(q.buckets, func(key bucketKey, b bucket) bool {
		rate, ok := key.in(image)
		return !ok || b.left(rate, now) == 0
	})
}
