package ops

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

const (
	// statusTimeout bounds a plain NodeStatus request.
	statusTimeout = 3 * time.Second
	// detailTimeout bounds the listing of topics or replicas by a node that has answered.
	detailTimeout = 10 * time.Second
)

// Nodes asks the nodes of a Tidemark cluster directly, with NodeStatus. Each
// answers from memory, so this works without a controller.
type Nodes struct{ Dialer wire.Dialer }

// answer is what the node at an address said.
type answer struct {
	status.Node
	address string
}

// View asks the seeds who is in the cluster, and then asks every broker.
func (n Nodes) View(ctx context.Context, seeds []string) (*cluster.View, error) {
	view, best, err := n.members(ctx, seeds)
	if err != nil {
		return nil, err
	}
	view.Topics, view.TopicsErr = n.topics(ctx, best)
	view.CountReplicas()
	return view, ctx.Err()
}

// Members is View without the topics.
func (n Nodes) Members(ctx context.Context, seeds []string) (*cluster.View, error) {
	view, _, err := n.members(ctx, seeds)
	return view, cmp.Or(err, ctx.Err())
}

// members also returns the answer that the view is made from.
func (n Nodes) members(ctx context.Context, seeds []string) (*cluster.View, answer, error) {
	first, err := n.askSeeds(ctx, seeds)
	if err != nil {
		return nil, first, err
	}
	answers := n.askBrokers(ctx, first)
	// A node that is cut off has old metadata, and knows of no controller.
	best := slices.MaxFunc(answers, func(a, b answer) int {
		return cmp.Or(cmp.Compare(min(a.Quorum.Leader, 0), min(b.Quorum.Leader, 0)), cmp.Compare(len(a.Brokers), len(b.Brokers)),
			cmp.Compare(a.MaxLevel, b.MaxLevel), cmp.Compare(a.Level, b.Level))
	})
	if !best.Broker {
		n.askControllers(ctx, best.Quorum.Controllers)
	}
	byBroker := map[int32]status.Node{}
	for _, a := range answers {
		byBroker[a.ID] = a.Node
	}
	return cluster.FromStatus(best.Node, byBroker), best, nil
}

func (n Nodes) ask(ctx context.Context, address string, req status.Request, timeout time.Duration) (answer, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, err := n.Dialer.Dial(ctx, address)
	if err != nil {
		return answer{}, err
	}
	defer conn.Close()
	node, err := status.Ask(ctx, conn, req)
	if node.Quorum == nil {
		node.Quorum = &status.Quorum{Leader: -1}
	}
	return answer{node, address}, err
}

// askSeeds asks all the seeds at once. It takes the first that knows of
// brokers: one that has just started may know nothing yet.
func (n Nodes) askSeeds(parent context.Context, seeds []string) (answer, error) {
	ctx, cancel := context.WithCancel(parent)
	defer cancel()
	answers, failures := make([]answer, len(seeds)), make(UnreachableError, len(seeds))
	var wg sync.WaitGroup
	for i, seed := range seeds {
		wg.Go(func() {
			if answers[i], failures[i] = n.ask(ctx, seed, status.Request{Quorum: true}, statusTimeout); len(answers[i].Brokers) > 0 {
				cancel()
			}
		})
	}
	wg.Wait()
	best := -1
	for i, a := range answers {
		if failures[i] == nil && (best < 0 || len(a.Brokers) > len(answers[best].Brokers)) {
			best = i
		}
	}
	if best < 0 {
		return answer{}, cmp.Or(parent.Err(), error(failures))
	}
	return answers[best], nil
}

// askBrokers returns first, and the answers of the other brokers that it names.
func (n Nodes) askBrokers(ctx context.Context, first answer) []answer {
	answers := make([]answer, len(first.Brokers))
	var wg sync.WaitGroup
	for i, b := range first.Brokers {
		if b.ID == first.ID || b.Address == "" {
			continue
		}
		wg.Go(func() {
			// Another node may have taken over the address.
			if a, err := n.ask(ctx, b.Address, status.Request{Quorum: true}, statusTimeout); err == nil && a.ID == b.ID {
				answers[i] = a
			}
		})
	}
	wg.Wait()
	return append([]answer{first}, slices.DeleteFunc(answers, func(a answer) bool { return a.address == "" })...)
}

// askControllers fills in which controllers are missing. A broker does that itself
// before it answers, but a node that is only a controller does not.
func (n Nodes) askControllers(ctx context.Context, controllers []status.Member) {
	var wg sync.WaitGroup
	for i := range controllers {
		wg.Go(func() {
			a, err := n.ask(ctx, controllers[i].Address, status.Request{}, statusTimeout)
			controllers[i].Missing, controllers[i].MaxLevel = err != nil, a.MaxLevel
			controllers[i].Empty = err == nil && a.ClusterID == "" && !a.Broker
		})
	}
	wg.Wait()
}

// topics lists them with Kafka's requests, all sent to the node that gave an answer.
func (n Nodes) topics(ctx context.Context, from answer) ([]*cluster.Topic, error) {
	if !from.Broker || slices.ContainsFunc(from.Brokers, func(b status.Broker) bool { return b.ID == from.ID && b.Address == "" }) {
		return nil, errors.New("only a controller's listener answered; give a broker's as the bootstrap server")
	}
	if len(from.Brokers) == 0 {
		return nil, errors.New("no node that answered has joined the cluster")
	}
	ctx, cancel := context.WithTimeout(ctx, detailTimeout)
	defer cancel()
	conn, err := n.Dialer.Dial(ctx, from.address)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	served, err := conn.Do(ctx, new(kmsg.ApiVersionsRequest))
	if err != nil {
		return nil, err
	}
	versions := kversion.FromApiVersionsResponse(served.(*kmsg.ApiVersionsResponse))
	c := &Client{Any: oneNode{conn, versions}, Timeout: detailTimeout, versions: versions}
	view, err := c.ViewWithMoves(ctx)
	if err != nil {
		return nil, err
	}
	if err := c.LoadConfigs(ctx, view.Topics, minISRKey); err != nil {
		return nil, err
	}
	return view.Topics, c.LoadEligible(ctx, view, view.TopicsWhere((*cluster.Topic).Leaderless))
}

// oneNode sends requests on one connection, at the best version that both ends know.
type oneNode struct {
	conn     *wire.Client
	versions *kversion.Versions
}

func (n oneNode) Request(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	served, _ := n.versions.LookupMaxKeyVersion(req.Key())
	req.SetVersion(min(served, req.MaxVersion()))
	return n.conn.Do(ctx, req)
}

// LoadReplicas asks the brokers of these partitions for their replicas' offsets.
// What no broker tells stays unknown.
func (n Nodes) LoadReplicas(ctx context.Context, view *cluster.View, partitions []*cluster.PartitionHealth) {
	wanted, holders := map[cluster.PartitionID]*cluster.PartitionHealth{}, map[int32]bool{}
	for _, h := range partitions {
		wanted[h.PartitionID] = h
		for _, r := range h.Replicas {
			holders[r.Broker] = true
		}
	}
	var mu sync.Mutex
	var wg sync.WaitGroup
	for _, b := range view.Brokers {
		if !holders[b.ID] || !b.Answers() {
			continue
		}
		wg.Go(func() {
			a, _ := n.ask(ctx, b.Address, status.Request{Replicas: true}, detailTimeout)
			mu.Lock()
			defer mu.Unlock()
			for _, r := range a.Replicas {
				if h := wanted[partitionID(r.Topic, r.Partition)]; h != nil {
					h.AddReport(b.ID, r)
				}
			}
		})
	}
	wg.Wait()
}
