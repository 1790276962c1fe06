package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/internal/controller/placement"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// LogMove takes a replica to another of its broker's directories.
type LogMove struct {
	cluster.PartitionID
	Broker int32  `json:"broker"`
	From   string `json:"from"`
	To     string `json:"to"`
	Bytes  int64  `json:"bytes"`
	Reason string `json:"reason"`
}

// ViewWithOpenDirs is ViewWithLogDirs without the cordoned directories, which offer no room. Their logs are still listed.
func (c *Client) ViewWithOpenDirs(ctx context.Context) (*cluster.View, error) {
	view, err := c.ViewWithLogDirs(ctx)
	if err != nil {
		return nil, err
	}
	failures := c.eachLiveBroker(ctx, view, func(ctx context.Context, b *cluster.Broker) error {
		if len(b.Dirs) < 2 {
			return nil
		}
		req := &kmsg.DescribeLogDirsRequest{Topics: []kmsg.DescribeLogDirsRequestTopic{}}
		resp, err := req.RequestWith(ctx, c.broker(b.ID))
		for _, d := range deref(resp).Dirs {
			b.Dirs = slices.DeleteFunc(b.Dirs, func(dir status.Dir) bool { return d.IsCordoned && dir.Path == d.Dir })
		}
		return err
	})
	for id := range failures {
		view.Broker(id).State = cluster.Silent
	}
	return view, ctx.Err()
}

// PlanLogMoves balances the directories of each broker in a view, with the rates of writes that another view has.
func PlanLogMoves(view, rates *cluster.View, selects func(*cluster.Partition) bool) (moves []LogMove) {
	for _, b := range view.Brokers {
		var dirs []placement.Dir
		for _, dir := range b.Dirs {
			if dir.Problem == "" {
				dirs = append(dirs, placement.Dir{Path: dir.Path, Space: spaceOf(dir)})
			}
		}
		if len(dirs) < 2 || b.Down() {
			continue
		}
		ids := slices.SortedFunc(maps.Keys(b.Logs), cluster.PartitionID.Compare)
		logs := make([]placement.Log, len(ids))
		for i, id := range ids {
			log, p := b.Logs[id], view.Partition(id)
			pinned := p == nil || p.Moving() || !p.Replicas.Has(b.ID) || log.MovingTo != "" || !selects(p)
			logs[i] = placement.Log{Dir: cmp.Or(log.MovingTo, log.Dir), Bytes: log.Bytes, Pinned: pinned}
			if p := rates.Partition(id); p != nil {
				logs[i].Traffic = rates.Load(p).Rate.BytesIn
			}
		}
		for _, m := range placement.PlanDirs(dirs, logs) {
			moves = append(moves, LogMove{ids[m.Log], b.ID, logs[m.Log].Dir, m.To, logs[m.Log].Bytes, m.Reason.String()})
		}
	}
	return moves
}

// ExecuteLogMoves makes the moves, one at a time on each broker, at up to rate bytes per
// second unless that is 0. However it ends, it leaves no move under way and no throttle of its own.
func (c *Client) ExecuteLogMoves(ctx context.Context, moves []LogMove, rate int64, report func(done int)) error {
	byBroker := make(map[int32][]LogMove)
	for _, m := range moves {
		byBroker[m.Broker] = append(byBroker[m.Broker], m)
	}
	var mu sync.Mutex
	done := 0
	report(done)
	var brokers errgroup.Group
	for id, own := range byBroker {
		brokers.Go(func() error {
			return c.withLogDirRate(ctx, id, rate, func() error {
				for _, m := range own {
					if err := c.executeLogMove(ctx, m); err != nil {
						return err
					}
					mu.Lock()
					done++
					report(done)
					mu.Unlock()
				}
				return nil
			})
		})
	}
	return brokers.Wait()
}

// withLogDirRate throttles a broker's copying during run, and then restores the rate that it had.
func (c *Client) withLogDirRate(ctx context.Context, broker int32, rate int64, run func() error) error {
	if rate == 0 {
		return run()
	}
	before, err := c.logDirRate(ctx, broker)
	if err != nil {
		return err
	}
	if err = c.setLogDirRate(ctx, broker, new(strconv.FormatInt(rate, 10))); err == nil {
		err = run()
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.Timeout)
	defer cancel()
	if failure := c.setLogDirRate(ctx, broker, before); failure != nil {
		return errors.Join(err, fmt.Errorf("restore the %s of broker %d: %w", logDirRateKey, broker, failure))
	}
	return err
}

func (c *Client) logDirRate(ctx context.Context, broker int32) (*string, error) {
	entries, err := c.DescribeConfigs(ctx, BrokerResource(broker))
	for _, e := range entries {
		if e.Name == logDirRateKey && e.Source == kmsg.ConfigSourceDynamicBrokerConfig {
			return e.Value, nil
		}
	}
	return nil, err
}

// setLogDirRate waits briefly for the broker to apply it, so that no copy starts without
// it, and the next run does not take it for an operator's.
func (c *Client) setLogDirRate(ctx context.Context, broker int32, rate *string) error {
	err := retryWhileUnavailable(ctx, func() error {
		return c.AlterConfigs(ctx, Edits{BrokerResource(broker): {logDirRateKey: rate}})
	})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, ReachTimeout)
	defer cancel()
	for {
		if applied, err := c.logDirRate(ctx, broker); err != nil || deref(applied) == deref(rate) || wait.Sleep(ctx, 20*time.Millisecond) != nil {
			return nil
		}
	}
}

// executeLogMove cancels the move if ctx ends, since its throttle is about to go.
func (c *Client) executeLogMove(ctx context.Context, m LogMove) error {
	err := c.MoveLog(ctx, m.Broker, m.PartitionID, m.To)
	if err == nil {
		err = c.awaitLogMove(ctx, m)
	}
	if err != nil && ctx.Err() != nil {
		undo, cancel := context.WithTimeout(context.WithoutCancel(ctx), ReachTimeout)
		defer cancel()
		return errors.Join(ctx.Err(), c.MoveLog(undo, m.Broker, m.PartitionID, m.From))
	}
	return err
}

func (c *Client) awaitLogMove(ctx context.Context, m LogMove) error {
	backoff := wait.Backoff{Min: 5 * time.Millisecond, Max: time.Second}
	for pause := backoff.Min; ; pause = backoff.Next(pause) {
		b := &cluster.Broker{ID: m.Broker}
		if err := c.loadLogDirs(ctx, b, []cluster.PartitionID{m.PartitionID}); err != nil {
			return fmt.Errorf("broker %d: %w", m.Broker, err)
		}
		switch log, held := b.Logs[m.PartitionID]; {
		case !held || log.Dir == m.To && log.MovingTo == "": // The replica may have been removed.
			return nil
		case log.MovingTo != m.To:
			return fmt.Errorf("broker %d did not move %s to %s: its log says why", m.Broker, m.PartitionID, m.To)
		}
		if err := wait.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}
