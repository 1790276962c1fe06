// Package group is the consumer group coordinator. It owns membership, under
// the classic and the consumer protocol, and committed offsets. Both are kept
// in the __consumer_offsets topic, in Kafka's record format.
//
// A machine holds the groups of one partition of that topic. It is pure: the
// time, the settings and the topics are given to it, and it hands back records
// and replies. Service runs each machine under its coordinator shard's lock.
package group

import (
	"iter"
	"maps"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/broker/coordinator"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// Bounds on one group, set far above real use.
const (
	maxMembers    = 10_000   // with ids that are handed out but not yet used
	maxGroupBytes = 16 << 20 // of subscriptions, and again of assignments
	maxNameBytes  = math.MaxInt16
)

// Client describes the sender of a request.
type Client struct {
	ID, Host string

	// MayDescribe says which topics a pattern may match for this client.
	MayDescribe func(topic string) bool
}

// topic is what groups need to know of a topic.
type topic struct {
	id         [16]byte
	name       string
	partitions int32
}

// catalog is an unchanging view of the cluster's topics.
type catalog interface {
	byName(name string) (topic, bool)
	byID(id [16]byte) (topic, bool)
	all() iter.Seq[topic]
	// revision is positive, and differs whenever subscriptions may resolve differently.
	revision() uint64
}

// environment is a machine's source of everything but the time.
type environment struct {
	config    func() *config.Groups
	topics    func() catalog
	overrides func(group string) map[string]string
	newID     func() string
	note      func(group, sentence string) // explains a decision to the operator
}

type machine struct {
	env    environment
	now    time.Time
	config *config.Groups
	topics catalog
	parsed parsedSettings

	groups     map[string]*group
	open       map[int64]map[string]struct{} // by producer: the groups where it has pending offsets
	applied    uint64                        // counts offset records, to order them
	deadlines  coordinator.Deadlines
	nextExpiry time.Time
	changes    []coordinator.Record
	// needLogStart holds the partitions whose log starts expireOffsets needs, until Service takes them.
	needLogStart   map[partition]struct{}
	needShareState []shareStateRequest // likewise
}

func newMachine(w environment) *machine {
	return &machine{env: w, groups: map[string]*group{}, open: map[int64]map[string]struct{}{}}
}

// Resume implements coordinator.Machine. Every member gets a whole session to
// find its new coordinator.
func (m *machine) Resume(now time.Time) {
	m.observe(now)
	for _, g := range m.groups {
		g.kind.resume()
		m.prune(g)
	}
}

// Tick implements coordinator.Machine.
func (m *machine) Tick(now time.Time) {
	m.observe(now)
	for id := range m.deadlines.Due(now) {
		g := m.groups[id]
		g.kind.tick()
		m.prune(g)
	}
	if due := coordinator.Passed(m.nextExpiry, now); due || m.nextExpiry.IsZero() {
		m.nextExpiry = now.Add(m.config.OffsetsRetentionCheck)
		if due {
			m.expireOffsets(nil)
		}
	}
}

func (m *machine) observe(now time.Time) {
	m.now, m.config, m.topics = now, m.env.config(), m.env.topics()
}

// settings returns a group's configuration.
func (m *machine) settings(id string) *config.Group {
	overrides := m.env.overrides(id)
	if len(overrides) == 0 {
		return &m.config.Defaults
	}
	if m.parsed.defaults != m.config || !maps.Equal(m.parsed.overrides, overrides) {
		m.parsed = parsedSettings{m.config, overrides, m.config.Group(overrides)}
	}
	return m.parsed.group
}

// parsedSettings are the last that were asked for. One heartbeat asks several times, and
// parsing takes longer than all the rest of it.
type parsedSettings struct {
	defaults  *config.Groups
	overrides map[string]string
	group     *config.Group
}

// Deadline implements coordinator.Machine.
func (m *machine) Deadline() time.Time {
	if len(m.groups) == 0 {
		return time.Time{}
	}
	return coordinator.Earlier(m.deadlines.Next(), m.nextExpiry)
}

// Changes implements coordinator.Machine.
func (m *machine) Changes() []coordinator.Record {
	changes := m.changes
	m.changes = nil
	return changes
}

func (m *machine) write(key, value []byte) {
	m.changes = append(m.changes, coordinator.Record{Key: key, Value: value})
}

// mayCreate refuses a new group that could not be stored.
func (m *machine) mayCreate(id string) error {
	if len(id) > maxNameBytes {
		return errcode.New(kerr.InvalidGroupID, "A group id may have at most %d bytes.", maxNameBytes)
	}
	if len(m.groups) >= m.config.MaxGroups {
		return errcode.New(kerr.PolicyViolation,
			"This coordinator partition already holds %d groups, which is its limit. Delete unused groups, or set offsets.retention.minutes.", len(m.groups))
	}
	return nil
}

// ensure returns the group, which it creates if need be.
func (m *machine) ensure(id string) *group {
	g := m.groups[id]
	if g == nil {
		g = m.newGroup(id)
		m.groups[id] = g
	}
	return g
}

// prune forgets a group of which there is nothing in memory or in the log, such
// as one whose only request was refused.
func (m *machine) prune(g *group) {
	if !g.kind.info().stored && g.unused() {
		m.forget(g)
	}
}

func (m *machine) forget(g *group) {
	delete(m.groups, g.id)
	m.deadlines.Forget(g.id)
}

// batchInterval is the least time between two passes over a whole group of that size, in
// members, subscriptions and partitions. Changes that come meanwhile share the next
// pass, so that a thousand of them do not cost a thousand passes.
func batchInterval(size int) time.Duration {
	const smallGroup, perItem = 256, 50 * time.Microsecond
	if size <= smallGroup {
		return 0
	}
	return min(time.Duration(size)*perItem, time.Second)
}

// scheduleNextTick ends a group's tick, which is a pass over its members.
func (m *machine) scheduleNextTick(id string, next time.Time, members int) {
	if earliest := m.now.Add(batchInterval(members)); !next.IsZero() && next.Before(earliest) {
		next = earliest
	}
	m.deadlines.Schedule(id, next)
}

// memberID makes an id that shows whose it is.
func (m *machine) memberID(idPrefix string) string {
	const maxOwnerBytes = 1024
	if len(idPrefix) > maxOwnerBytes {
		idPrefix = "member"
	}
	return idPrefix + "-" + m.env.newID()
}

func millis(ms int32) time.Duration { return time.Duration(ms) * time.Millisecond }

func deref(s *string) string {
	if s == nil {
		return ""
	}
	return *s
}

func nullIfEmpty(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}

func groupNotFound(id string) error {
	return errcode.New(kerr.GroupIDNotFound, "Group %s not found.", id)
}
