package replica

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/controller/placement"
)

// dirBalancer evens out a broker's directories while automatic balancing is on. The
// broker does that itself, since the metadata does not say which directory holds a log.
type dirBalancer struct {
	m         *Manager
	averaging placement.Averaging
	writes    map[*Partition]writeRate
}

// writeRate follows what is appended to a log, in any role. Reads are left out, since the page cache serves most.
type writeRate struct {
	total   int64
	inSync  bool // Catching up is no lasting load.
	average float64
}

func (m *Manager) balanceDirs(ctx context.Context) {
	if len(m.config().LogDirs) < 2 {
		return
	}
	b := dirBalancer{m: m}
	for wait.Sleep(ctx, m.view.Load().config.Replication.ImbalanceCheckInterval) == nil {
		if m.view.Load().config.Replication.AutoBalance.Enabled {
			b.balance(ctx)
		} else {
			b = dirBalancer{m: m}
		}
	}
}

// balance carries out one plan, a move at a time.
func (b *dirBalancer) balance(ctx context.Context) {
	partitions := slices.DeleteFunc(b.m.all(), func(p *Partition) bool { return p.log == nil })
	slices.SortFunc(partitions, func(p, q *Partition) int {
		return cmp.Or(cmp.Compare(p.topic, q.topic), cmp.Compare(p.id.Index, q.id.Index))
	})
	logs, operatorBusy := b.measure(partitions)
	if operatorBusy {
		return
	}
	moves := placement.PlanDirs(b.dirs(), logs)
	slices.SortStableFunc(moves, func(x, y placement.LogMove) int { return cmp.Compare(x.Reason, y.Reason) })
	for _, planned := range moves {
		if ctx.Err() != nil || !b.m.view.Load().config.Replication.AutoBalance.Enabled {
			return
		}
		p := partitions[planned.Log]
		if slices.ContainsFunc(b.dirs(), func(d placement.Dir) bool { return d.Path == planned.To && d.Space.Fits(p.log.Size()) }) {
			p.moveToBalance(ctx, planned)
		}
	}
}

// dirs returns those that may be given logs.
func (b *dirBalancer) dirs() (dirs []placement.Dir) {
	cordoned := b.m.view.Load().config.CordonedLogDirs
	for _, d := range b.m.store.DirsWithoutLogs() {
		if d.Err == nil && !config.Cordons(cordoned, d.Path) {
			dirs = append(dirs, placement.Dir{Path: d.Path, Space: placement.Space{Total: d.Usage.Total, Free: d.Usage.Free}})
		}
	}
	return dirs
}

// measure also reports whether a log is moving, which only an operator can have asked for.
func (b *dirBalancer) measure(partitions []*Partition) (logs []placement.Log, moving bool) {
	interval := b.m.view.Load().config.Replication.ImbalanceCheckInterval
	elapsed, weight := b.averaging.Sample(time.Now(), interval)
	before := b.writes
	b.writes = make(map[*Partition]writeRate, len(partitions))
	for _, p := range partitions {
		p.mu.Lock()
		log := placement.Log{Dir: p.log.Dir(), Bytes: p.log.Size(), Pinned: !p.mayBalance()}
		now := writeRate{p.traffic.bytesIn.Load() + p.replicated.Load(), slices.Contains(p.state.ISR, b.m.id), before[p].average}
		moving = moving || p.move != nil
		p.mu.Unlock()
		if was := before[p]; was.inSync && now.inSync && elapsed > 0 {
			now.average += weight * (float64(now.total-was.total)/elapsed.Seconds() - now.average)
		}
		if b.writes[p] = now; b.averaging.Ready(interval) {
			log.Traffic = int64(now.average)
		}
		log.Pinned = log.Pinned || now.average > float64(b.m.view.Load().config.Replication.LogDirRate(true))/2 // Its copy would hardly catch up.
		logs = append(logs, log)
	}
	return logs, moving
}

// mayBalance reports whether the broker may choose the replica's directory. The caller holds mu.
func (p *Partition) mayBalance() bool {
	return p.usable() && p.damage == nil && p.move == nil && !p.state.Moving() && !p.logMissing() &&
		(p.placed.IsZero() || time.Since(p.placed) >= placement.OperatorHold) && !p.m.view.Load().config.Replication.AutoBalance.Excludes(p.topic)
}

// moveToBalance returns once the move is over, or an operator has replaced it.
func (p *Partition) moveToBalance(ctx context.Context, planned placement.LogMove) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	mv := &move{dir: planned.To, cancel: cancel, reason: planned.Reason}
	p.mu.Lock()
	may := p.mayBalance()
	if may {
		p.move = mv
	}
	p.mu.Unlock()
	if may {
		p.runMove(ctx, mv)
	}
}
