package monitor

import (
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

const (
	// maxAccounts bounds the clients that are counted apart. Beyond it, maxOverflows users
	// each have one account for their other client ids, and all the rest share one.
	maxAccounts, maxOverflows = 500, 100
	// accountExpiry is how long an account outlives its last connection.
	accountExpiry = 10 * time.Minute
)

// Clients knows a node's open connections, and the traffic of each user and client id.
// Its lock is taken only when a connection opens, closes, changes its name or first has
// traffic. The zero value is ready for use.
type Clients struct {
	mu       sync.Mutex
	open     map[*Connection]struct{}
	accounts map[status.Client]*account
}

type counters struct{ bytesIn, bytesOut, recordsIn, recordsOut, throttled atomic.Int64 }

func (c *counters) add(t status.Traffic) {
	if t.BytesIn > 0 {
		c.bytesIn.Add(t.BytesIn)
		c.recordsIn.Add(t.RecordsIn)
	}
	if t.BytesOut > 0 {
		c.bytesOut.Add(t.BytesOut)
		c.recordsOut.Add(t.RecordsOut)
	}
}

func (c *counters) of(client status.Client) status.ClientTraffic {
	return status.ClientTraffic{Client: client, Throttled: time.Duration(c.throttled.Load()), Traffic: status.Traffic{
		BytesIn: c.bytesIn.Load(), BytesOut: c.bytesOut.Load(), RecordsIn: c.recordsIn.Load(), RecordsOut: c.recordsOut.Load(),
	}}
}

type account struct {
	counters
	// Guarded by Clients.mu.
	connections int
	left        time.Time // when one last left it
}

// Connection counts for one connection. Only that connection's goroutine may call it.
type Connection struct {
	clients  *Clients
	named    status.Client     // as in the last request; describe.Client is cut to size
	describe status.Connection // written under Clients.mu
	account  *account          // nil until it has traffic
	requests atomic.Int64
	counters

	throttledUntil time.Time
}

// Open adds a connection, which must be closed.
func (c *Clients) Open(described status.Connection) *Connection {
	conn := &Connection{clients: c, describe: described}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.open == nil {
		c.open, c.accounts = map[*Connection]struct{}{}, map[status.Client]*account{}
	}
	c.open[conn] = struct{}{}
	return conn
}

// Close forgets the connection.
func (c *Connection) Close() {
	c.clients.mu.Lock()
	defer c.clients.mu.Unlock()
	c.leaveAccount()
	delete(c.clients.open, c)
}

func (c *Connection) leaveAccount() {
	if c.account != nil {
		c.account.connections--
		c.account.left, c.account = time.Now(), nil
	}
}

// Request counts a request, and notes who sent it.
func (c *Connection) Request(from status.Client) {
	c.requests.Add(1)
	c.Name(from)
}

// Name notes who is connected.
func (c *Connection) Name(from status.Client) {
	if from == c.named {
		return
	}
	c.named = from
	c.clients.mu.Lock()
	defer c.clients.mu.Unlock()
	c.leaveAccount()
	c.describe.Client = status.Client{User: ShortName(from.User), ClientID: ShortName(from.ClientID)}
}

// ShortName fits a name that a client chose for keeping, and for use as a label.
func ShortName(name string) string {
	name = strings.ToValidUTF8(name[:min(len(name), maxClientID)], "\uFFFD")
	return strings.Clone(strings.ToValidUTF8(name[:min(len(name), maxClientID)], ""))
}

// SetSoftware notes what the client says that it is.
func (c *Connection) SetSoftware(name, version string) {
	c.clients.mu.Lock()
	defer c.clients.mu.Unlock()
	c.describe.Software, c.describe.Version = ShortName(name), ShortName(version)
}

// SetFromNode notes that the peer is another node.
func (c *Connection) SetFromNode() {
	if !c.describe.FromNode {
		c.clients.mu.Lock()
		defer c.clients.mu.Unlock()
		c.describe.FromNode = true
	}
}

// Describe returns who is connected, without the counts.
func (c *Connection) Describe() status.Connection { return c.describe }

// Count adds traffic to the connection and its client.
func (c *Connection) Count(t status.Traffic) {
	c.add(t)
	c.joinAccount().add(t)
}

// Throttle counts a wait that begins now, less what earlier waits cover of it.
func (c *Connection) Throttle(wait time.Duration) {
	now := time.Now()
	if added := wait - max(c.throttledUntil.Sub(now), 0); added > 0 {
		c.throttledUntil = now.Add(wait)
		c.throttled.Add(int64(added))
		c.joinAccount().throttled.Add(int64(added))
	}
}

func (c *Connection) joinAccount() *account {
	if c.account == nil {
		c.clients.mu.Lock()
		defer c.clients.mu.Unlock()
		c.account = c.clients.accountOf(c.describe.Client)
		c.account.connections++
	}
	return c.account
}

func (c *Clients) accountOf(client status.Client) *account {
	if c.accounts[client] == nil && len(c.accounts) >= maxAccounts {
		c.expire()
	}
	if c.accounts[client] == nil && len(c.accounts) >= maxAccounts {
		client.ClientID = status.Other
	}
	if c.accounts[client] == nil && len(c.accounts) >= maxAccounts+maxOverflows {
		client.User = status.Other
	}
	if c.accounts[client] == nil {
		c.accounts[client] = new(account)
	}
	return c.accounts[client]
}

func (c *Clients) expire() {
	now := time.Now()
	maps.DeleteFunc(c.accounts, func(_ status.Client, a *account) bool { return a.connections == 0 && now.Sub(a.left) > accountExpiry })
}

// Traffic returns the totals of the clients that have had any lately, in no order.
func (c *Clients) Traffic() []status.ClientTraffic {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.expire()
	all := make([]status.ClientTraffic, 0, len(c.accounts))
	for client, a := range c.accounts {
		all = append(all, a.of(client))
	}
	return all
}

// Connections returns those that are open, in no order.
func (c *Clients) Connections() []status.Connection {
	c.mu.Lock()
	defer c.mu.Unlock()
	all := make([]status.Connection, 0, len(c.open))
	for conn := range c.open {
		described := conn.describe
		described.ClientTraffic, described.Requests = conn.of(described.Client), conn.requests.Load()
		all = append(all, described)
	}
	return all
}
