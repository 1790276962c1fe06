package replica

import (
	"cmp"
	"context"
	"time"

	"github.com/tidemark-log/tidemark/internal/config"
)

// startLogTasks starts the loops that decide when logs are trimmed, compacted and
// checked. They wait for metadata, as a log does not know its own settings.
func (m *Manager) startLogTasks() {
	m.tasks.start(m.retain)
	m.tasks.start(m.compact)
	m.tasks.start(m.scrub)
	m.tasks.start(m.watchReads)
	if m.tiering != nil {
		m.tasks.start(m.maintainRemotes)
		m.tasks.start(m.cleanDeletedTopics)
	}
	m.tasks.start(m.balanceDirs)
}

// forEachLog runs a job on every usable log, and follows up on those that report a
// change. A log remembers its own failures, so an error needs only a refresh.
func (m *Manager) forEachLog(ctx context.Context, job func(*Partition) (changed bool, err error)) (changedAny bool) {
	for _, p := range m.all() {
		if ctx.Err() != nil {
			break
		}
		if p.log == nil || p.log.Err() != nil {
			continue
		}
		if changed, err := job(p); changed || err != nil {
			changedAny = changedAny || changed
			p.refresh()
		}
	}
	return changedAny
}

func (m *Manager) retain(ctx context.Context) {
	for m.retainNow.wait(ctx, m.view.Load().config.Log.RetentionCheckInterval) {
		m.forEachLog(ctx, func(p *Partition) (bool, error) {
			start := p.log.Start()
			err := p.log.Retain(time.Now())
			return p.log.Start() != start, err
		})
	}
}

// scrub reads every log now and then, beginning at start-up, so that damage is
// found while other copies are still good.
func (m *Manager) scrub(ctx context.Context) {
	settings := func() *config.Log { return &m.view.Load().config.Log }
	var rate throttle
	// A pass that is switched off midway hurries to the end of its log.
	pace := rate.pace(func() int64 { return cmp.Or(settings().ScrubRate, config.Unlimited) })
	var began time.Time
	for pause := time.Duration(1); m.scrubChanged.wait(ctx, pause); {
		if settings().ScrubRate == 0 {
			pause = 0
			continue
		}
		if time.Since(began) >= settings().ScrubInterval {
			began = time.Now()
			m.forEachLog(ctx, func(p *Partition) (bool, error) {
				if settings().ScrubRate == 0 {
					return false, nil
				}
				return false, p.log.Verify(ctx, p.log.Start(), p.log.End(), pace)
			})
		}
		pause = max(settings().ScrubInterval-time.Since(began), 1)
	}
}
