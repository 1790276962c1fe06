//go:build chaos && linux

package chaos

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/internal/testkit"
)

// A fault breaks something around a target node, calls hold, and undoes it.
type fault struct {
	name   string
	inject func(target *testkit.Node, hold func()) error
}

func (r *run) machineFaults() []fault {
	next := func(n *testkit.Node) *testkit.Node { return r.Node(n.ID%nodes + 1) }
	return []fault{
		{"kill -9", func(n *testkit.Node, hold func()) error { return kill(hold, n) }},
		{"kill -9 of two", func(n *testkit.Node, hold func()) error { return kill(hold, n, next(n)) }},
		{"kill -9 of all", func(_ *testkit.Node, hold func()) error { return kill(hold, r.Nodes...) }},
		{"freeze", freeze},
		{"full disk", func(n *testkit.Node, hold func()) error {
			err := r.disks[n.ID].fill()
			hold()
			return errors.Join(err, r.disks[n.ID].free())
		}},
		{"restart on a full disk", func(n *testkit.Node, hold func()) error {
			err := errors.Join(r.disks[n.ID].fill(), kill(func() {}, n))
			hold()
			return errors.Join(err, r.disks[n.ID].free())
		}},
	}
}

func freeze(n *testkit.Node, hold func()) error {
	err := n.Freeze()
	hold()
	return errors.Join(err, n.Thaw())
}

func kill(hold func(), victims ...*testkit.Node) (err error) {
	for _, n := range victims {
		err = errors.Join(err, n.Failure())
		n.Kill()
	}
	hold()
	for _, n := range victims {
		err = errors.Join(err, n.Start())
	}
	return err
}

func (r *run) networkFaults() []fault {
	// onLinks makes a fault of the links for which affects is true.
	onLinks := func(name string, l link, affects func(target, from, to host) bool) fault {
		return fault{name, func(n *testkit.Node, hold func()) error {
			r.network.set(func(from, to host) link {
				if affects(n.ID, from, to) {
					return l
				}
				return link{}
			})
			hold()
			r.network.heal()
			return nil
		}}
	}
	cut := link{loss: 1}
	touches := func(target, from, to host) bool { return from == target || to == target }
	return []fault{
		onLinks("unplugged", cut, touches),
		onLinks("cut off from all but clients", cut, func(v, from, to host) bool { return touches(v, from, to) && !touches(clientHost, from, to) }),
		onLinks("cut off from one node", cut, func(v, from, to host) bool { return touches(v, from, to) && touches(v%nodes+1, from, to) }),
		onLinks("cannot send", cut, func(v, from, _ host) bool { return from == v }),
		onLinks("delay", link{delay: 300 * time.Millisecond}, touches),
		onLinks("packet loss", link{loss: 0.2}, touches),
	}
}

// injectFaults injects faults, one at a time, until the time is up and each has
// had a turn. Some are shorter than a node's session, and some longer.
func (r *run) injectFaults(ctx context.Context, rng *rand.Rand, faults []fault, end time.Time) error {
	for i := 0; i < len(faults) || time.Now().Before(end); i++ {
		if i%len(faults) == 0 {
			rng.Shuffle(len(faults), func(a, b int) { faults[a], faults[b] = faults[b], faults[a] })
		}
		f, target := faults[i%len(faults)], r.Nodes[rng.IntN(nodes)]
		rest, length := between(rng, time.Second, 5*time.Second), between(rng, 200*time.Millisecond, 6*time.Second)
		if wait.Sleep(ctx, rest) != nil {
			return ctx.Err()
		}
		r.note("%s: node %d, for %v", f.name, target.ID, length)
		r.faults.Add(1)
		if err := f.inject(target, func() { _ = wait.Sleep(ctx, length) }); err != nil {
			return err
		}
	}
	return nil
}

func between(rng *rand.Rand, low, high time.Duration) time.Duration {
	return (low + time.Duration(rng.Int64N(int64(high-low)))).Truncate(time.Millisecond)
}
