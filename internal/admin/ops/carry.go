package ops

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"
)

// Job is a plan to carry out.
type Job struct {
	Moves []Move
	// Rate is the most bytes per second that a broker copies, or 0 for no limit.
	Rate int64
	// Selects picks the partitions, beside those that move, whose preferred leaders are elected at the end.
	Selects func(*Partition) bool
	Report  func(Progress)
	Warn    func(format string, args ...any)
}

// Carry throttles and starts the moves, waits for them, and tidies up. Every step
// can be repeated, so a second call takes up one that was interrupted.
func (c *Client) Carry(ctx context.Context, inv *Inventory, job Job) error {
	if job.Rate == 0 && slices.ContainsFunc(job.Moves, func(m Move) bool { return m.Started }) {
		job.Rate = math.MaxInt64 // An earlier run may have set one.
	}
	var before rates
	if job.Rate > 0 {
		var err error
		if before, err = c.ratesBefore(ctx, inv, job); err == nil {
			err = c.Throttle(ctx, inv, job.Moves, job.Rate)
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
func (c *Client) ratesBefore(ctx context.Context, inv *Inventory, job Job) (rates, error) {
	before := make(rates)
	for _, m := range job.Moves {
		for _, id := range m.copiers() {
			before[id] = noRates()
		}
	}
	if err := c.LoadConfigs(ctx, inv.Topics, leadersKey, followersKey); err != nil {
		return nil, err
	}
	listed := listedBrokers(inv.Topics)
	for _, m := range inv.Members {
		if before[m.ID] == nil || m.Down || listed[m.ID] {
			continue
		}
		own, err := c.ownRates(ctx, m.ID)
		if err != nil {
			return nil, err
		}
		for _, key := range slices.Sorted(maps.Keys(own)) {
			before[m.ID][key] = new(own[key])
			job.Warn("Broker %d has %s=%s. That is replaced during the moves, and put back unless this run is interrupted or another move still needs the broker.", m.ID, key, own[key])
		}
	}
	return before, nil
}

// tidy removes the throttles, and gives the partitions to their preferred leaders.
func (c *Client) tidy(ctx context.Context, job Job, before rates) error {
	inv, err := c.Inventory(ctx)
	if err != nil {
		return err
	}
	if err := c.release(ctx, inv, before); err != nil {
		return fmt.Errorf("remove the throttles: %w", err)
	}
	moved := make(map[PartitionID]bool)
	for _, move := range job.Moves {
		moved[move.PartitionID] = true
	}
	// One whose preferred leader is out of sync is left to the controller's periodic check.
	_, err = c.electOnce(ctx, Preferred, inv.Select(func(p *Partition) bool {
		return p.Needs(Preferred) && (moved[p.PartitionID] || job.Selects(p))
	}))
	return err
}

// release ends the throttles of all moves that are over. It touches only the
// brokers that took part in those, and not one that another move still needs.
func (c *Client) release(ctx context.Context, inv *Inventory, before rates) error {
	finished, err := c.Throttled(ctx, inv)
	if err != nil {
		return err
	}
	over := listedBrokers(finished)
	needed := listedBrokers(slices.DeleteFunc(slices.Clone(inv.Topics), func(t *Topic) bool { return !t.moving() }))
	after := make(rates)
	for _, m := range inv.Members {
		switch {
		case needed[m.ID]:
		case before[m.ID] != nil:
			after[m.ID] = before[m.ID]
		case over[m.ID]:
			after[m.ID] = noRates()
		}
	}
	if err := c.unthrottle(ctx, after, finished); err != nil {
		return err
	}
	c.awaitRates(ctx, inv, after)
	return nil
}

// awaitRates gives the brokers a moment to hear of their rates. The next job would
// take one that still shows a move's for an operator's.
func (c *Client) awaitRates(ctx context.Context, inv *Inventory, wanted rates) {
	ctx, cancel := context.WithTimeout(ctx, ReachTimeout)
	defer cancel()
	for _, m := range inv.Members {
		for want := wanted[m.ID]; want != nil && !m.Down; {
			own, err := c.ownRates(ctx, m.ID)
			heard := own[leaderRateKey] == deref(want[leaderRateKey]) && own[followerRateKey] == deref(want[followerRateKey])
			if err != nil || heard || Sleep(ctx, 20*time.Millisecond) != nil {
				break
			}
		}
	}
}
