package quorum

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

const describeTimeout = time.Second

// Addresses returns where the controllers of a status are.
func Addresses(s status.Quorum) (addresses []config.Voter) {
	for _, m := range s.Controllers {
		if m.Address != "" {
			addresses = append(addresses, config.Voter{ID: m.ID, Address: m.Address})
		}
	}
	return addresses
}

// Describe returns this node's view of the controllers and, if it is the
// active one, of the brokers that follow it. It needs no quorum.
func (s *Server) Describe() status.Quorum {
	view := s.store.Describe()
	view.MaxLevel = metadata.MaxLevel
	r, err := s.activeController()
	if err != nil {
		return view
	}
	image := r.feed.current()
	for b := range image.Brokers() {
		session := r.sessions.peek(b)
		if session.deadReason != "" {
			continue
		}
		m := status.Member{ID: b.ID, End: session.applied.Sequence + 1, Heard: session.heard, CaughtUp: session.caughtUp}
		if session.applied == image.Position {
			// A store may count changes that brokers are not sent.
			m.End, m.CaughtUp = view.Committed, session.heard
		}
		view.Brokers = append(view.Brokers, m)
	}
	return view
}

// Describe asks every controller for its view, and returns the active one's or
// else the latest, with those that did not answer marked as missing. It needs
// no quorum, and takes about a second at most.
func (c *Client) Describe(ctx context.Context) status.Quorum {
	ctx, cancel := context.WithTimeout(ctx, describeTimeout)
	defer cancel()
	clusterID := c.clusterID()
	views := gatherViews(c.candidates(), func(address string) (status.Quorum, bool) {
		l := c.dial(address)
		defer l.close()
		s, err := call(ctx, l, apikey.DescribeControllers, (*Server).serveDescribe, struct{}{})
		foreign := clusterID != "" && s.ClusterID != clusterID && (s.ClusterID != "" || !s.Empty)
		return s, err == nil && !foreign
	})
	known := c.lastKnown()
	merged := merge(append(views, known))
	merged.ClusterID, merged.Silence = cmp.Or(merged.ClusterID, clusterID), known.Silence
	return merged
}

// gatherViews asks at each address, and at those that the answers name. Without an active
// controller, nobody else tells a broker that a controller has moved.
func gatherViews(addresses []string, ask func(address string) (status.Quorum, bool)) (views []status.Quorum) {
	var mu sync.Mutex
	var wg sync.WaitGroup
	asked := map[string]bool{}
	var visit func(address string) // The caller holds mu.
	visit = func(address string) {
		if asked[address] {
			return
		}
		asked[address] = true
		wg.Go(func() {
			view, ok := ask(address)
			if !ok {
				return
			}
			mu.Lock()
			defer mu.Unlock()
			views = append(views, view)
			for _, m := range Addresses(view) {
				visit(m.Address)
			}
		})
	}
	mu.Lock()
	for _, address := range addresses {
		visit(address)
	}
	mu.Unlock()
	wg.Wait()
	return views
}

// lastKnown is the view of a broker that no controller answers.
func (c *Client) lastKnown() status.Quorum {
	view := status.Quorum{ClusterID: c.clusterID(), Node: -1, Leader: -1, Epoch: -1}
	c.Lock()
	defer c.Unlock()
	if !c.answered.IsZero() {
		view.Silence = time.Since(c.answered)
	}
	for _, m := range c.controllers {
		view.Controllers = append(view.Controllers, status.Member{ID: m.ID, Address: m.Address, End: -1})
	}
	return view
}

// merge takes the latest view, and fills in which controllers answered and what level they know.
func merge(views []status.Quorum) status.Quorum {
	leads := func(s status.Quorum) int {
		if s.Leader == s.Node {
			return 1
		}
		return 0
	}
	// One that has no log knows only the voters in its settings, which may be none.
	informed := slices.DeleteFunc(slices.Clone(views), func(s status.Quorum) bool { return s.Empty })
	best := slices.MaxFunc(informed, func(a, b status.Quorum) int {
		return cmp.Or(cmp.Compare(a.Epoch, b.Epoch), cmp.Compare(leads(a), leads(b)), cmp.Compare(a.Committed, b.Committed))
	})
	for i := range best.Controllers {
		m := &best.Controllers[i]
		own := slices.IndexFunc(views, func(s status.Quorum) bool { return s.Node == m.ID })
		if m.Missing = own < 0; !m.Missing {
			m.Empty, m.MaxLevel = views[own].Empty, max(views[own].MaxLevel, metadata.Level1)
		}
	}
	return best
}
