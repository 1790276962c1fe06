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

// Job is a plan to carry out.
type Job struct {
	Moves []Move
	// Rate is the most bytes per second that a broker copies, or 0 for no limit.
	Rate int64
	// Selects picks the partitions, beside those that move, whose preferred leaders are elected at the end.
	Selects func(*cluster.Partition) bool
	Report  func(Progress)
	Warn    func(format string, args ...any)
}

// Carry throttles and starts the moves, waits for them, and tidies up. Every step
// can be repeated, so a second call takes up one that was interrupted.
func (c *Client) Carry(ctx context.Context, view *cluster.View, job Job) error {
	if job.Rate == 0 && slices.ContainsFunc(job.Moves, func(m Move) bool { return m.Started }) {
		job.Rate = math.MaxInt64 // An earlier run may have set one.
	}
	var before rates
	if job.Rate > 0 {
		var err error
		if before, err = c.ratesBefore(ctx, view, job); err == nil {
			err = c.Throttle(ctx, view, job.Moves, job.Rate)
		}
		if err != nil {
			return fmt.Errorf("set the throttles: %w", err)
		}
	}
	fresh := slices.DeleteFunc(slices.Clone(job.Moves), func(m Move) bool { return m.Started })
	err := persist(ctx, func() error { return c.Reassign(ctx, fresh) })
	if err == nil && len(job.Moves) > 0 {
		err = c.follow(ctx, job.Moves, job.Report)
	}
	if err != nil {
		return err
	}
	return persist(ctx, func() error { return c.tidy(ctx, job, before) })
}

// rates holds, by broker, a value or nil for each of the two keys of a replication throttle.
type rates map[int32]map[string]*string

func noRates() map[string]*string {
	return map[string]*string{leaderRateKey: nil, followerRateKey: nil}
}

// ratesBefore returns what the brokers that a job throttles must be left with. The
// rate of one that no topic's list names is not a move's, so an operator has set it.
func (c *Client) ratesBefore(ctx context.Context, view *cluster.View, job Job) (rates, error) {
	before := make(rates)
	for _, m := range job.Moves {
		for _, id := range m.copiers() {
			before[id] = noRates()
		}
	}
	if err := c.LoadConfigs(ctx, view.Topics, leadersKey, followersKey); err != nil {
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
			job.Warn("Broker %d has %s=%s. That is replaced during the moves, and put back unless this run is interrupted or another move still needs the broker.", b.ID, key, own[key])
		}
	}
	return before, nil
}

// tidy removes the throttles, and gives the partitions to their preferred leaders.
func (c *Client) tidy(ctx context.Context, job Job, before rates) error {
	view, err := c.ViewWithLogDirs(ctx)
	if err != nil {
		return err
	}
	if err := c.release(ctx, view, before); err != nil {
		return fmt.Errorf("remove the throttles: %w", err)
	}
	moved := make(map[cluster.PartitionID]bool)
	for _, move := range job.Moves {
		moved[move.PartitionID] = true
	}
	// One whose preferred leader is out of sync is left to the controller's periodic check.
	_, err = c.electOnce(ctx, Preferred, view.Select(func(p *cluster.Partition) bool {
		return Preferred.Needed(p) && (moved[p.PartitionID] || job.Selects(p))
	}))
	return err
}

// release ends the throttles of all moves that are over. It touches only the
// brokers that took part in those, and not one that another move still needs.
func (c *Client) release(ctx context.Context, view *cluster.View, before rates) error {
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

// awaitRates gives the brokers a moment to hear of their rates. The next job would
// take one that still shows a move's for an operator's.
func (c *Client) awaitRates(ctx context.Context, view *cluster.View, wanted rates) {
	ctx, cancel := context.WithTimeout(ctx, ReachTimeout)
	defer cancel()
	for _, b := range view.Brokers {
		for want := wanted[b.ID]; want != nil && !b.Down(); {
			own, err := c.ownRates(ctx, b.ID)
			heard := own[leaderRateKey] == deref(want[leaderRateKey]) && own[followerRateKey] == deref(want[followerRateKey])
			if err != nil || heard || wait.Sleep(ctx, 20*time.Millisecond) != nil {
				break
			}
		}
	}
}
