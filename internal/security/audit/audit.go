// Package audit records who changed, or was refused, what. Each entry is a line in the
// node's log with an "audit" attribute, and the latest are kept in memory too.
//
// No admin's change is left out. Anybody can cause refusals, so their repeats are, and counted.
// One lock guards a Log, and no request that succeeds and changes nothing takes it.
package audit

import (
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/base/ring"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

const (
	// keptEntries bounds each list in memory.
	keptEntries = 1000
	// An entry that can repeat is written once in a window. So many different ones are,
	// for each outcome, so that failed logins cannot hide refusals.
	repeatWindow = time.Minute
	maxPerWindow = 500
	// Beyond that, each sender still gets a few, so that one who floods the log hides
	// nobody else. All of them together get maxPerWindow more.
	reservedPerSender = 10

	maxNameBytes   = 300
	maxDetailBytes = 4 << 10
)

// Actor is who sent a request.
type Actor struct{ User, Host, ClientID string }

// Login is a way in.
type Login string

// The kinds of login.
const (
	SASL Login = "sasl"
	TLS  Login = "tls"
	HTTP Login = "http"
)

// Log is one node's audit log.
type Log struct {
	node   int32
	logger *slog.Logger

	mu           sync.Mutex
	changes      ring.Ring[status.AuditEntry] // those that are never left out
	repeats      map[status.Outcome]*repeats
	refusals     map[string]int64 // by kind of resource
	failedLogins map[Login]int64
}

// repeats holds the entries of one outcome that can repeat, so they push out no others.
type repeats struct {
	kept    ring.Ring[status.AuditEntry]
	omitted int64

	// What was written in the present window.
	since    time.Time
	written  map[status.AuditEntry]bool
	bySender map[Actor]int
}

// admit reports whether an entry is to be written, and counts it.
func (r *repeats) admit(e status.AuditEntry, now time.Time) bool {
	if now.Sub(r.since) >= repeatWindow {
		r.since, r.written, r.bySender = now, map[status.AuditEntry]bool{}, map[Actor]int{}
	}
	sender, limit := Actor{User: e.User, Host: e.Host}, maxPerWindow // A client id is free to make up.
	if r.bySender[sender] < reservedPerSender {
		limit += maxPerWindow
	}
	if r.written[e] || len(r.written) >= limit {
		r.omitted++
		return false
	}
	r.written[e] = true
	r.bySender[sender]++
	return true
}

// New returns an empty log.
func New(node int32, logger *slog.Logger) *Log {
	return &Log{
		node: node, logger: logger, repeats: map[status.Outcome]*repeats{},
		refusals: map[string]int64{"cluster": 0, "topic": 0, "group": 0, "transactional_id": 0, "http": 0}, failedLogins: map[Login]int64{},
	}
}

// Resource returns the name of an entry's resource.
func Resource(kind kmsg.ACLResourceType, name string) string {
	if kind == kmsg.ACLResourceTypeCluster {
		return cluster
	}
	return title(kind.String()) + ":" + name
}

const cluster = "Cluster"

// title turns DESCRIBE_CONFIGS into DescribeConfigs, as Kafka's tools write it.
func title(constant string) string {
	var text strings.Builder
	for word := range strings.FieldsFuncSeq(constant, func(r rune) bool { return r == '_' }) {
		text.WriteString(word[:1] + strings.ToLower(word[1:]))
	}
	return text.String()
}

func cut(text string, limit int) string {
	if len(text) > limit {
		return strings.ToValidUTF8(text[:limit], "") + "..."
	}
	return strings.Clone(text) // or it could keep a whole request in memory
}

func (l *Log) entry(outcome status.Outcome, by Actor, action, resource, detail string) status.AuditEntry {
	return status.AuditEntry{
		Node: l.node, Outcome: outcome, Client: status.Client{User: cut(by.User, maxNameBytes), ClientID: cut(by.ClientID, maxNameBytes)},
		Host: by.Host, Action: cut(action, maxNameBytes), Resource: cut(resource, maxNameBytes), Detail: cut(detail, maxDetailBytes),
	}
}

// Changed records a change that was made. The detail must hold no secret and no record.
func (l *Log) Changed(by Actor, action, resource, detail string) {
	l.change(l.entry(status.Done, by, action, resource, detail))
}

// ChangedOrRepeated is Changed for what clients also do in their ordinary work, again and again.
func (l *Log) ChangedOrRepeated(by Actor, action, resource, detail string) {
	l.unlessRepeated(l.entry(status.Done, by, action, resource, detail))
}

func (l *Log) change(e status.AuditEntry) {
	e.Time = time.Now()
	l.mu.Lock()
	l.changes.Add(e, keptEntries)
	l.mu.Unlock()
	l.write(e)
}

// Refused records that the ACLs kept a user from an action, which takes op.
func (l *Log) Refused(by Actor, action string, op kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) {
	l.mu.Lock()
	l.refusals[strings.ToLower(kind.String())]++
	l.mu.Unlock()
	l.unlessRepeated(l.entry(status.Refused, by, action, Resource(kind, name[:min(len(name), maxNameBytes)]), "lacks "+title(op.String())))
}

// RefusedHTTP records that a request to the console or the schema registry was forbidden.
func (l *Log) RefusedHTTP(by Actor, method, resource, reason string) {
	l.mu.Lock()
	l.refusals["http"]++
	l.mu.Unlock()
	l.unlessRepeated(l.entry(status.Refused, by, method, resource, cut(reason, maxNameBytes)))
}

// LoginFailed records a failed login or TLS handshake on a listener.
func (l *Log) LoginFailed(kind Login, host, listener, reason string) {
	l.mu.Lock()
	l.failedLogins[kind]++
	l.mu.Unlock()
	l.unlessRepeated(l.entry(status.LoginFailed, Actor{Host: host}, string(kind), "Listener:"+listener, cut(reason, maxNameBytes)))
}

func (l *Log) unlessRepeated(e status.AuditEntry) {
	now := time.Now()
	l.mu.Lock()
	r := l.repeats[e.Outcome]
	if r == nil {
		r = new(repeats)
		l.repeats[e.Outcome] = r
	}
	if !r.admit(e, now) {
		l.mu.Unlock()
		return
	}
	e.Time, e.Omitted, r.omitted = now, r.omitted, 0
	r.kept.Add(e, keptEntries)
	l.mu.Unlock()
	l.write(e)
}

func (l *Log) write(e status.AuditEntry) {
	args := []any{"audit", string(e.Outcome), "user", e.User, "host", e.Host, "client", e.ClientID, "action", e.Action, "resource", e.Resource, "detail", e.Detail}
	if e.Omitted > 0 {
		args = append(args, "omitted", e.Omitted)
	}
	l.logger.Info("Audit", args...)
}

// Recent returns the entries in memory, oldest first.
func (l *Log) Recent() []status.AuditEntry {
	l.mu.Lock()
	entries := l.changes.List()
	for _, outcome := range slices.Sorted(maps.Keys(l.repeats)) {
		entries = append(entries, l.repeats[outcome].kept.List()...)
	}
	l.mu.Unlock()
	slices.SortStableFunc(entries, func(a, b status.AuditEntry) int { return a.Time.Compare(b.Time) })
	return entries
}

// Counts returns how many refusals and failed logins there have been, repeats included.
func (l *Log) Counts() (refusals map[string]int64, failedLogins map[Login]int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.refusals), maps.Clone(l.failedLogins)
}
