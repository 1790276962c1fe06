package ops

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/base/wait"
)

// Reassignment is a plan to execute.
type Reassignment struct {
	Moves []Move
	// Rate is the most bytes per second that a broker copies, or 0 for no limit.
	Rate int64
	// Selects picks the partitions, beside those that move, whose preferred leaders are elected at the end.
	Selects func(*cluster.Partition) bool
	Report  func(Progress)
	Warn    func(format string, args ...any)
}

// ExecuteReassignment throttles and starts the moves, waits for them, and removes the
// throttles. Every step is idempotent, so a second call resumes one that was interrupted.
func (c *Client) ExecuteReassignment(ctx context.Context, view *cluster.View, plan Reassignment) error {
	if plan.Rate == 0 && slices.ContainsFunc(plan.Moves, func(m Move) bool { return m.Started }) {
		plan.Rate = math.MaxInt64 // An earlier run may have set one.
	}
	var before rates
	if plan.Rate > 0 {
		var err error
		if before, err = c.ratesBefore(ctx, view, plan); err == nil {
			err = c.Throttle(ctx, view, plan.Moves, plan.Rate)
		}
		if err != nil {
			return fmt.Errorf("set the throttles: %w", err)
		}
	}
	fresh := slices.DeleteFunc(slices.Clone(plan.Moves), func(m Move) bool { return m.Started })
	err := retryWhileUnavailable(ctx, func() error { return c.Reassign(ctx, fresh) })
	if err == nil && len(plan.Moves) > 0 {
		err = c.awaitMoves(ctx, plan.Moves, plan.Report)
	}
	if err != nil {
		return err
	}
	return retryWhileUnavailable(ctx, func() error { return c.finishReassignment(ctx, plan, before) })
}

// rates holds, by broker, a value or nil for each of the two keys of a replication throttle.
type rates map[int32]map[string]*string

func noRates() map[string]*string {
	return map[string]*string{cluster.LeaderRateKey: nil, cluster.FollowerRateKey: nil}
}

// ratesBefore returns the rates to restore on the brokers that will be throttled. If no
// topic lists a broker's replicas as throttled, its rate was set by an operator, and is kept.
func (c *Client) ratesBefore(ctx context.Context, view *cluster.View, plan Reassignment) (rates, error) {
	before := make(rates)
	for _, m := range plan.Moves {
		for _, id := range m.throttledBrokers() {
			before[id] = noRates()
		}
	}
	if err := c.LoadConfigs(ctx, view.Topics, cluster.LeaderThrottledKey, cluster.FollowerThrottledKey); err != nil {
		return nil, err
	}
	listed := listedBrokers(view.Topics)
	for _, b := range view.Brokers {
		if before[b.ID] == nil || b.Down() || listed[b.ID] {
			continue
		}
		own, err := c.ownRates(ctx, b.ID)
		if err != nil {
			return nil, err
		}
		for _, key := range slices.Sorted(maps.Keys(own)) {
			before[b.ID][key] = new(own[key])
			plan.Warn("Broker %d has %s=%s. That is replaced during the moves, and put back unless this run is interrupted or another move still needs the broker.", b.ID, key, own[key])
		}
	}
	return before, nil
}

// finishReassignment removes the throttles, and gives the partitions to their preferred leaders.
func (c *Client) finishReassignment(ctx context.Context, plan Reassignment, before rates) error {
	view, err := c.ViewWithLogDirs(ctx)
	if err != nil {
		return err
	}
	if err := c.endThrottles(ctx, view, before); err != nil {
		return fmt.Errorf("remove the throttles: %w", err)
	}
	moved := make(map[cluster.PartitionID]bool)
	for _, move := range plan.Moves {
		moved[move.PartitionID] = true
	}
	// One whose preferred leader is out of sync is left to the controller's periodic check.
	_, err = c.electOnce(ctx, Preferred, view.Select(func(p *cluster.Partition) bool {
		return Preferred.Needed(p) && (moved[p.PartitionID] || plan.Selects(p))
	}))
	return err
}

// endThrottles ends the throttles of all moves that are over. It touches only the
// brokers that took part in those, and not one that another move still needs.
func (c *Client) endThrottles(ctx context.Context, view *cluster.View, before rates) error {
	finished, err := c.Throttled(ctx, view)
	if err != nil {
		return err
	}
	over := listedBrokers(finished)
	needed := listedBrokers(view.TopicsWhere((*cluster.Topic).Moving))
	after := make(rates)
	for _, b := range view.Brokers {
		switch {
		case needed[b.ID]:
		case before[b.ID] != nil:
			after[b.ID] = before[b.ID]
		case over[b.ID]:
			after[b.ID] = noRates()
		}
	}
	if err := c.unthrottle(ctx, after, finished); err != nil {
		return err
	}
	c.awaitRates(ctx, view, after)
	return nil
}

// awaitRates waits briefly until the brokers report the restored rates. Otherwise the
// next reassignment could mistake this one's rate for an operator's.
func (c *Client) awaitRates(ctx context.Context, view *cluster.View, wanted rates) {
	ctx, cancel := context.WithTimeout(ctx, ReachTimeout)
	defer cancel()
	for _, b := range view.Brokers {
		for want := wanted[b.ID]; want != nil && !b.Down(); {
			own, err := c.ownRates(ctx, b.ID)
			applied := own[cluster.LeaderRateKey] == deref(want[cluster.LeaderRateKey]) && own[cluster.FollowerRateKey] == deref(want[cluster.FollowerRateKey])
			if err != nil || applied || wait.Sleep(ctx, 20*time.Millisecond) != nil {
				break
			}
		}
	}
}
