// Package quorum runs the controller and keeps brokers in touch with it.
//
// A Server runs on every node that may become controller. While its Store makes
// it the active one, a single goroutine feeds events to package controller and
// commits the decisions. A Client runs on every broker: it registers, sends
// heartbeats, follows the metadata, and forwards requests.
//
// The sessions and the feed of metadata each have a mutex of their own that is
// never held across I/O, so a heartbeat never waits for a commit or a disk.
package quorum

import (
	"context"

	"github.com/tidemark-log/tidemark/internal/controller"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// Store keeps the metadata and chooses the active controller. It is all that
// differs between Raft and ZooKeeper.
type Store interface {
	// Lead waits until this node is the active controller. It fails only when
	// ctx ends or the store is closed.
	Lead(ctx context.Context) (Term, error)
	// Describe says what this node knows of the controllers, without waiting
	// for any other node.
	Describe() Status
	// HandOver gives the active role to another node, if this one has it and
	// another can take it soon. The node does not seek the role again.
	HandOver(ctx context.Context)
}

// Term is one node's spell as the active controller.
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
	// Errands delivers work that reaches the store from outside. It may be nil.
	Errands() <-chan Errand
	// Done is closed when the term is over.
	Done() <-chan struct{}
	// Resign ends the term, if it is not over. It must be called once.
	Resign()
}

// Bounded is a Term whose store cannot hold everything.
type Bounded interface {
	// Admit refuses a group of records that Commit could not store. The image
	// is the one that they lead to.
	Admit(image *metadata.Image, group []metadata.Record) error
}

// Errand is an event that arrives through the store, such as a plan written to
// an admin znode. The zero Errand only says that Term.Holds has changed.
type Errand struct {
	Event controller.Event
	// Done, if set, gets the outcome once it is committed, unless the term ends
	// first. It must not block.
	Done func(reply any, err error)
}

// Electorate is a Store whose set of controllers can be changed.
type Electorate interface {
	// AddVoter returns once the node at address has caught up and votes.
	AddVoter(ctx context.Context, id int32, address string) error
	// RemoveVoter takes a node out of the quorum.
	RemoveVoter(ctx context.Context, id int32) error
}

// Registry is a broker's side of a store that brokers reach directly, as they
// do ZooKeeper. With Raft there is none: the configuration names controllers.
type Registry interface {
	// Enlist has the store keep the broker known from now on. It is called once,
	// and does not block.
	Enlist(r metadata.Registration)
	// Lost says that a session with the controller at address has broken.
	Lost(address string)
	// Problem returns why the store cannot be reached, or nil.
	Problem() error
	// Controller returns, without blocking, the address of the node that the
	// store last named as controller, or "".
	Controller() string
}
