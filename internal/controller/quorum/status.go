package quorum

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

const describeTimeout = time.Second

// Status is a view of the controllers.
type Status struct {
	ClusterID string `json:"clusterId"`
	// Node is the controller whose view this is.
	Node int32 `json:"node"`
	// MaxLevel is the highest cluster level that Node knows. Releases of level 1 leave it out.
	MaxLevel int16 `json:"maxLevel,omitempty"`
	// Leader is the active controller, or metadata.NoBroker.
	Leader int32 `json:"leader"`
	Epoch  int64 `json:"epoch"`
	// Committed is the sequence number after the last committed change.
	Committed int64 `json:"committed"`
	// Controllers are the members of the quorum, by id.
	Controllers []Member `json:"controllers"`
	// Brokers are those that follow the active controller, by id.
	Brokers []Member `json:"brokers,omitempty"`
}

// Member is a node that copies the metadata.
type Member struct {
	ID        int32    `json:"id"`
	Directory [16]byte `json:"directory"`
	Address   string   `json:"address,omitempty"`
	// Learner is set while a new controller catches up, before it may vote.
	Learner bool `json:"learner,omitempty"`
	// Missing is set by Client.Describe on a controller that did not answer.
	Missing bool `json:"missing,omitempty"`
	// MaxLevel is set by Client.Describe on a controller that did: the highest
	// cluster level that it knows.
	MaxLevel int16 `json:"maxLevel,omitempty"`
	// End is the sequence number after the last change it holds, or -1 if
	// that is not known. Only the active controller knows it for all.
	End int64 `json:"end"`
	// Heard is when it last spoke, and CaughtUp when it last held everything.
	Heard    time.Time `json:"heard,omitzero"`
	CaughtUp time.Time `json:"caughtUp,omitzero"`
}

// Addresses returns where the controllers of a status are.
func (s Status) Addresses() (addresses []config.Voter) {
	for _, m := range s.Controllers {
		if m.Address != "" {
			addresses = append(addresses, config.Voter{ID: m.ID, Address: m.Address})
		}
	}
	return addresses
}

// Describe returns this node's view of the controllers and, if it is the
// active one, of the brokers that follow it. It needs no quorum.
func (s *Server) Describe() Status {
	status := s.store.Describe()
	status.MaxLevel = metadata.MaxLevel
	r, err := s.runner()
	if err != nil {
		return status
	}
	image := r.feed.current()
	for b := range image.Brokers() {
		session := r.sessions.peek(b)
		if session.gone != "" {
			continue
		}
		m := Member{ID: b.ID, End: session.applied.Sequence + 1, Heard: session.heard, CaughtUp: session.caughtUp}
		if session.applied == image.Position {
			// A store may count changes that brokers are not sent.
			m.End, m.CaughtUp = status.Committed, session.heard
		}
		status.Brokers = append(status.Brokers, m)
	}
	return status
}

// Describe asks every controller for its view, and returns the active one's or
// else the latest, with those that did not answer marked as missing. It needs
// no quorum, and takes about a second at most.
func (c *Client) Describe(ctx context.Context) Status {
	ctx, cancel := context.WithTimeout(ctx, describeTimeout)
	defer cancel()
	var mu sync.Mutex
	var wg sync.WaitGroup
	var views []Status
	for _, address := range c.candidates() {
		wg.Go(func() {
			l := c.dial(address)
			defer l.close()
			if view, err := call(ctx, l, keyDescribe, (*Server).serveDescribe, struct{}{}); err == nil {
				mu.Lock()
				defer mu.Unlock()
				views = append(views, view)
			}
		})
	}
	wg.Wait()
	clusterID := c.clusterID()
	views = slices.DeleteFunc(views, func(s Status) bool { return clusterID != "" && s.ClusterID != clusterID })
	return merge(append(views, c.lastKnown()))
}

// lastKnown is the view of a broker that no controller answers.
func (c *Client) lastKnown() Status {
	status := Status{ClusterID: c.clusterID(), Node: -1, Leader: -1, Epoch: -1}
	c.Lock()
	defer c.Unlock()
	for _, m := range c.controllers {
		status.Controllers = append(status.Controllers, Member{ID: m.ID, Address: m.Address, End: -1})
	}
	return status
}

func merge(views []Status) Status {
	leads := func(s Status) int {
		if s.Leader == s.Node {
			return 1
		}
		return 0
	}
	best := slices.MaxFunc(views, func(a, b Status) int {
		return cmp.Or(cmp.Compare(a.Epoch, b.Epoch), cmp.Compare(leads(a), leads(b)), cmp.Compare(a.Committed, b.Committed))
	})
	for i := range best.Controllers {
		m := &best.Controllers[i]
		own := slices.IndexFunc(views, func(s Status) bool { return s.Node == m.ID })
		if m.Missing = own < 0; !m.Missing {
			m.MaxLevel = max(views[own].MaxLevel, metadata.Level1)
		}
	}
	return best
}
