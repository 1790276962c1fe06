// Package quorum runs the active controller and connects the brokers to it. It covers
// broker registration, heartbeats and fencing (KIP-631), the delivery of metadata, and
// the forwarding of admin requests (KIP-590).
//
// A Server runs on every node that may become controller. While its Store makes it the
// active one, a single goroutine feeds events to package controller and commits the
// decisions. A Client runs on every broker.
//
// The sessions and the metadata feed each have a mutex that is never held across I/O,
// so a heartbeat never waits for a commit or a disk.
package quorum

import (
	"context"
	"time"

	"github.com/tidemark-log/tidemark/internal/controller"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// Store keeps the metadata and chooses the active controller. It is all that
// differs between Raft and ZooKeeper.
type Store interface {
	// Lead waits until this node is the active controller. It fails only when
	// ctx ends or the store is closed.
	Lead(ctx context.Context) (Term, error)
	// Describe says what this node knows of the controllers, without waiting
	// for any other node.
	Describe() status.Quorum
	// HandOver gives the active role to another node, if this one has it and
	// another can take it soon. The node does not seek the role again.
	HandOver(ctx context.Context)
}

// Term is one node's time as the active controller.
type Term interface {
	// Image returns the metadata that was committed when the term began.
	Image() *metadata.Image
	// Commit stores one atomic group of records, which may be empty, and
	// returns the image they lead to, marked with a position above all earlier
	// ones. Calls do not overlap. After an error the records may or may not be
	// stored, and the term must end.
	Commit(ctx context.Context, records []metadata.Record) (*metadata.Image, error)
	// BrokerEpoch returns the epoch for a broker that is registering. It is
	// called between commits.
	BrokerEpoch(ctx context.Context, r *metadata.Registration) (int64, error)
	// Holds reports, without blocking, whether the store still backs a
	// registration. If not, the broker is fenced and has to register again.
	Holds(b *metadata.Broker) bool
	// Events delivers work that reaches the store from outside. It may be nil.
	Events() <-chan StoreEvent
	// Done is closed when the term is over.
	Done() <-chan struct{}
	// Resign ends the term, if it is not over. It must be called once.
	Resign()
}

// MajorityTerm is a Term that a majority of controllers upholds, as with Raft. Under fast
// failover, the lease of the broker on the controller's own node runs from that majority's
// last answer. Any later majority shares a voter with it, and so can tell when the lease is over.
type MajorityTerm interface {
	// Unconfirmed returns, without blocking, how long ago a majority was last known to follow this node.
	Unconfirmed() time.Duration
	// Predecessor returns the last controller, or metadata.NoBroker unless fast failover
	// applies to it, and the last time that any of this one's electors may have heard it.
	Predecessor() (id int32, heard time.Time)
}

// Encoder is a Term that stores records in the form in which brokers are sent them.
type Encoder interface {
	// Encoded returns that form of the last commit's records.
	Encoded() []byte
}

// SizeLimited is a Term whose store limits what it can hold, as ZooKeeper does.
type SizeLimited interface {
	// Admit refuses a group of records that Commit could not store. The image
	// is the one that they lead to.
	Admit(image *metadata.Image, group []metadata.Record) error
}

// StoreEvent is an event that arrives through the store, such as a request written to an
// admin znode. The zero StoreEvent only says that Term.Holds has changed.
type StoreEvent struct {
	Event controller.Event
	// Done, if set, gets the outcome once it is committed, unless the term ends
	// first. It must not block.
	Done func(reply any, err error)
}

// VoterSet is a Store whose set of controllers can be changed (KIP-853).
type VoterSet interface {
	// AddVoter returns once the node at address has caught up and votes.
	AddVoter(ctx context.Context, id int32, address string) error
	// RemoveVoter takes a node out of the quorum.
	RemoveVoter(ctx context.Context, id int32) error
}

// Registry is a broker's side of a store that brokers reach directly, as they
// do ZooKeeper. With Raft there is none: the configuration names controllers.
type Registry interface {
	// Register has the store register the broker, and keep it registered. It is called once,
	// and does not block.
	Register(r metadata.Registration)
	// Lost says that a session with the controller at address has broken.
	Lost(address string)
	// Problem returns why the store cannot be reached, or nil.
	Problem() error
	// Controller returns, without blocking, the address of the node that the
	// store last named as controller, or "".
	Controller() string
	// ControllerListener returns the name of the listener at that address.
	ControllerListener() string
}

// RaftStore is a Store whose controllers keep the metadata themselves. They need
// not be brokers, so the metadata does not say which release they run, and they
// may lose it with their disks.
type RaftStore interface {
	// FoundingLevel returns the highest cluster level that all first voters knew.
	FoundingLevel() int16
	// AskLevels asks every voter and learner for the highest level that it knows.
	AskLevels(ctx context.Context) []controller.MemberLevel
	// CalledByBroker says that a broker of an existing cluster seeks its
	// controller here. It returns an error if this node has lost that cluster.
	CalledByBroker(clusterID string) error
}
