package sim

import (
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/node"
	"github.com/tidemark-log/tidemark/internal/testkit/memnet"
	"github.com/tidemark-log/tidemark/test/checker"
)

// machine is a host with a disk, on which a node's processes come and go.
type machine struct {
	world  *world
	id     int32
	host   string
	config *config.Node
	disk   *vfs.Mem

	// diskFault, if set, runs before each disk operation, and onEvent after each
	// event that the node logs.
	diskFault atomic.Pointer[vfs.Hook]
	onEvent   atomic.Pointer[func(event.Kind)]
	// mayExit is set while a fault gives the node a reason to stop by itself.
	mayExit atomic.Bool
	// mayBeDamaged is set while its disk may hold damage that it has yet to find.
	mayBeDamaged atomic.Bool

	// flips belongs to the fault that has claimed the machine, or else to the main goroutine.
	flips []flip

	mu      sync.Mutex
	current *process // Nil while it is down.
}

// flip is a bit that was flipped, and what that made of its byte.
type flip struct {
	path   string
	bit    int64
	result byte
}

type process struct {
	machine *machine
	network *memnet.Host
	node    atomic.Pointer[node.Node] // Nil until it has started.
	killed  atomic.Bool
	ready   atomic.Bool
	end     chan struct{} // Closed to make it stop.
	endOnce sync.Once
	done    chan struct{}
}

func (m *machine) process() *process {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.current
}

// image returns what a broker that serves clients knows, or else nil.
func (m *machine) image() *metadata.Image {
	if p := m.process(); p != nil && p.ready.Load() && m.config.Broker {
		return p.node.Load().Image()
	}
	return nil
}

// start launches a process, unless one is running.
func (m *machine) start() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.current != nil {
		return
	}
	p := &process{machine: m, network: m.world.net.Host(m.host), end: make(chan struct{}), done: make(chan struct{})}
	m.current = p
	options := node.Options{Config: m.config, FS: m.disk.Mount(), Network: p.network, Buckets: m.world.bucket.Open, Logger: slog.New(nodeLog{process: p})}
	m.world.processes.Go(func() {
		defer close(p.done)
		err := p.run(options)
		if !p.killed.Load() {
			m.exited(p, err)
		}
	})
}

func (p *process) run(options node.Options) error {
	n, err := node.Start(options)
	if err != nil {
		return err
	}
	p.node.Store(n)
	p.machine.world.processes.Go(func() { p.ready.Store(n.AwaitReady(p.machine.world.ctx) == nil) })
	select {
	case <-p.end:
	case <-n.Done():
	}
	if p.killed.Load() {
		n.Kill()
		return nil
	}
	return n.Stop()
}

func (m *machine) exited(p *process, err error) {
	if err != nil {
		m.world.timeline.note("exit", "%s exits: %v", m.host, err)
		if !m.mayExit.Load() {
			m.world.history.Report(checker.Stuck, "%s stopped by itself: %v", m.host, err)
		}
	}
	m.cutOff(p, m.disk.Crash)
}

// cutOff ends a process's access to the world, and leaves the disk as lose does.
func (m *machine) cutOff(p *process, lose func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if p != m.current {
		return
	}
	if p != nil {
		p.killed.Store(true)
		p.network.Kill()
		p.endOnce.Do(func() { close(p.end) })
	}
	lose()
	m.current = nil
}

// kill is kill -9. It does not wait, so a disk hook may call it.
func (m *machine) kill() { m.cutOff(m.process(), m.disk.Crash) }

// destroy kills the process, and has lose take something from the disk.
func (m *machine) destroy(lose func()) { m.cutOff(m.process(), lose) }

// losePower loses all that was not synced.
func (m *machine) losePower() { m.destroy(func() { m.disk.PowerLoss(0) }) }

// hangDisk makes every operation wait until free is called, or the run ends.
func (m *machine) hangDisk() (free func()) {
	freed := make(chan struct{})
	m.diskFault.Store(new(vfs.Hook(func(vfs.Op) error {
		select {
		case <-freed:
		case <-m.world.ctx.Done():
		}
		return nil
	})))
	return func() { m.diskFault.Store(nil); close(freed) }
}

// stop is SIGTERM, followed by kill -9 if that takes too long.
func (m *machine) stop() {
	p := m.process()
	if p == nil {
		return
	}
	p.endOnce.Do(func() { close(p.end) })
	select {
	case <-p.done:
	case <-time.After(time.Minute):
		m.world.history.Report(checker.Stuck, "%s did not stop within a minute", m.host)
		m.kill()
	}
}

func (m *machine) beforeDiskOp(op vfs.Op) error {
	if fault := m.diskFault.Load(); fault != nil {
		return (*fault)(op)
	}
	if op.Kind == vfs.OpSync {
		time.Sleep(m.world.plan.latency / time.Duration(1+m.id%3))
	}
	return nil
}

func (m *machine) observe(r slog.Record) {
	kind := event.KindOf(r)
	m.world.timeline.add(m.host, string(kind), r)
	if r.Level >= slog.LevelWarn && strings.Contains(r.Message, "panic") {
		m.world.history.Report(checker.Stuck, "%s recovered from a panic", m.host)
	}
	if react := m.onEvent.Load(); react != nil && kind != "" {
		(*react)(kind)
	}
}
