package raft

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
)

// The settings, the log and a member itself can each give another address for it, and
// any of them can be out of date. So when a member does not answer, it is looked for at
// all of them, and the leader commits the one at which it is found. That takes the place
// of KIP-853's UpdateRaftVoter. Raft's messages name a member's directory id, so a wrong
// address can cost time, but not safety.
const (
	searchInterval = time.Second
	// unreachableWarning outlasts an ordinary restart.
	unreachableWarning = 5 * time.Second
)

// location is what the loop knows about where one member is.
type location struct {
	found     string   // Where it answered, if that is not its default address.
	tried     []string // The addresses of the last search.
	searched  time.Time
	searching bool

	problem error // Why the last search failed, or nil.
	since   time.Time
	warned  bool
}

func (l *loop) location(id int32) *location {
	if l.locations[id] == nil {
		l.locations[id] = new(location)
	}
	return l.locations[id]
}

// addressOf returns the address to which a node's messages go.
func (l *loop) addressOf(id int32) string {
	if at := l.locations[id]; at != nil && at.found != "" {
		return at.found
	}
	return cmp.Or(l.configuredAddress(id), l.state.members[id].Address, l.claimedAddress(id))
}

func (l *loop) configuredAddress(id int32) string {
	for _, v := range l.firstVoters {
		if v.ID == id {
			return v.Address
		}
	}
	return ""
}

func (l *loop) claimedAddress(id int32) string {
	if id == l.id.Node {
		return l.address
	}
	if p := l.peers[id]; p != nil {
		return p.claimed
	}
	return ""
}

// candidateAddresses returns where a member may be, beginning with the address in use.
func (l *loop) candidateAddresses(m member) (addresses []string) {
	unassigned := slices.DeleteFunc(slices.Clone(l.config.Quorum.BootstrapServers), func(address string) bool {
		return slices.ContainsFunc(l.state.sortedMembers(), func(other member) bool { return l.addressOf(other.Node) == address })
	})
	for _, address := range append([]string{l.addressOf(m.Node), m.Address, l.claimedAddress(m.Node), l.configuredAddress(m.Node)}, unassigned...) {
		if address != "" && !slices.Contains(addresses, address) {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// needs reports whether this node has to reach a member now. Followers do not talk to each other.
func (l *loop) needs(id int32) bool {
	lead := l.node.BasicStatus().Lead
	return id != l.id.Node && (lead == raft.None || l.leading() || nodeOf(lead) == id)
}

// reviewAddresses searches for the members that do not answer, and for those of which a
// new address has become known.
func (l *loop) reviewAddresses() {
	for _, m := range l.state.sortedMembers() {
		at, p := l.location(m.Node), l.peers[m.Node]
		failing := l.needs(m.Node) && p != nil && p.repliedAs == identity{}
		if !failing {
			l.noteReached(m.Node)
		}
		addresses := l.candidateAddresses(m)
		news := len(addresses) > 1 && !slices.Equal(addresses, at.tried)
		if !at.searching && (news || failing && time.Since(at.searched) >= searchInterval) {
			at.searching, at.tried = true, addresses
			l.wg.Go(func() {
				address, err := l.search(m, addresses)
				l.post(func(l *loop) { l.searched(m.Node, addresses[0], address, err) })
			})
		}
	}
}

// search returns the first of the addresses at which a member answers, or else why
// it does not answer at the first. It does not run on the loop.
func (s *Store) search(m member, addresses []string) (string, error) {
	errs := make([]error, len(addresses))
	var wg sync.WaitGroup
	for i, address := range addresses {
		wg.Go(func() {
			var g nodeInfo
			if errs[i] = s.call(s.ctx, address, apikey.GreetController, struct{}{}, &g); errs[i] == nil {
				errs[i] = g.standsFor(m, s.clusterID())
			}
		})
	}
	wg.Wait()
	if i := slices.Index(errs, nil); i >= 0 {
		return addresses[i], nil
	}
	return "", errs[0]
}

// standsFor says why a controller is neither the member nor that node with an empty disk, or is nil.
func (g nodeInfo) standsFor(m member, clusterID string) error {
	switch {
	case g.Node != m.Node:
		return fmt.Errorf("controller %d answers there", g.Node)
	case conflict(g.ClusterID, clusterID):
		return fmt.Errorf("a controller of cluster %s answers there", g.ClusterID)
	case g.Founded && g.identity != m.identity:
		return errors.New("a controller with that id, but another metadata log, answers there")
	}
	return nil
}

// searched takes the result of a search that began when the member's address was from.
func (l *loop) searched(id int32, from, address string, err error) {
	at := l.location(id)
	at.searching, at.searched = false, time.Now()
	switch {
	case from != l.addressOf(id): // AddVoter has named one meanwhile.
	case err == nil && address != from:
		at.found = address
		l.logger.Info(fmt.Sprintf("Controller %d answers at %s, and no longer at %s.", id, address, from), event.Controller.Attr())
	case err != nil && l.needs(id):
		if at.problem == nil {
			at.since = time.Now()
		}
		if at.problem = err; !at.warned && time.Since(at.since) >= unreachableWarning {
			at.warned = true
			l.logger.Warn(fmt.Sprintf("Controller %d cannot be reached at %s. Start it or, if it has moved, run `tidemark controllers add %[1]d@HOST:PORT`.", id, from),
				event.Controller.Attr(), "error", err)
		}
	}
}

func (l *loop) noteReached(id int32) {
	at := l.location(id)
	if at.warned && l.needs(id) {
		l.logger.Info(fmt.Sprintf("Controller %d can be reached again, at %s.", id, l.addressOf(id)), event.Controller.Attr())
	}
	at.problem, at.warned = nil, false
}

// movedTo returns the address that the log should hold for a member that answers, or "".
// One that only this node's settings give is not stored, as it may not work for others.
func (l *loop) movedTo(m member) string {
	address := l.addressOf(m.Node)
	if address != m.Address && (address == l.location(m.Node).found || address == l.claimedAddress(m.Node)) {
		return address
	}
	return ""
}

// commitAddress stores a member's new address. Raft applies the change as one that changes nothing.
func (l *loop) commitAddress(m member, address string) {
	l.change(fmt.Sprintf("Controller %d has moved from %s to %s.", m.Node, m.Address, address),
		&member{m.identity, address}, confChange(pb.ConfChangeUpdateNode, m.identity))
}
