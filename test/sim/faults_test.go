package sim

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/controller/raft"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
)

// fault is one kind of trouble. It undoes itself before it returns.
type fault struct {
	inject   func(*injection)
	network  bool // It can overlap with any other.
	destroys bool // It loses data, and so targets only world.mayLoseData.
}

func faults() []fault {
	return []fault{
		{inject: (*injection).crash},
		{inject: (*injection).crashMidWrite},
		{inject: (*injection).crashAfterEvent},
		{inject: (*injection).crashLeaderOnRejoin},
		{inject: (*injection).restart},
		{inject: (*injection).pause},
		{inject: (*injection).crashAll},
		{inject: (*injection).crashInTurn},
		{inject: (*injection).missAllVolumes},
		{inject: (*injection).restoreMetadata},
		{inject: (*injection).slowDisk},
		{inject: (*injection).fullDisk},
		{inject: (*injection).failDisk},
		{inject: (*injection).loseLastReplica, destroys: true},
		{inject: (*injection).losePower, destroys: true},
		{inject: (*injection).wipe, destroys: true},
		{inject: (*injection).missVolume, destroys: true},
		{inject: (*injection).flipBit, destroys: true},
		{inject: (*injection).isolate, network: true},
		{inject: (*injection).blockLink, network: true},
		{inject: (*injection).delay, network: true},
		{inject: (*injection).reset, network: true},
	}
}

// startLater starts the target after a while.
func (s *injection) startLater() {
	s.hold()
	s.start(s.target)
}

func (s *injection) start(m *machine) {
	s.timeline.note("", "%s starts", m.host)
	m.start()
}

func (s *injection) crash() {
	s.timeline.note("crash", "%s crashes", s.target.host)
	s.target.kill()
	s.startLater()
}

// takeDown kills a machine, with a loss of power where the promise covers that.
func (s *injection) takeDown(m *machine, seed uint64) {
	if seed%2 == 0 && (s.plan.flush || m == s.mayLoseData) {
		s.timeline.note("power-loss", "%s loses power", m.host)
		m.destroy(func() { m.disk.PowerLoss(seed / 2 % 8 * seed) }) // One in eight keeps nothing unsynced.
	} else {
		s.timeline.note("crash", "%s crashes", m.host)
		m.kill()
	}
}

// crashOnTrigger takes down the target when the function that arm is given is first called.
func (s *injection) crashOnTrigger(arm func(trigger func()), disarm func()) {
	triggered, seed := make(chan struct{}), s.rng.Uint64()
	arm(sync.OnceFunc(func() { s.takeDown(s.target, seed); close(triggered) }))
	s.wakeClients()
	select {
	case <-triggered:
	case <-s.ctx.Done():
	}
	disarm()
	s.startLater()
}

func (s *injection) crashMidWrite() {
	var left atomic.Int32
	left.Store(1 + s.rng.Int32N(40))
	s.crashOnTrigger(func(trigger func()) {
		s.target.diskFault.Store(new(vfs.Hook(func(op vfs.Op) error {
			if op.Kind.Mutates() && left.Add(-1) == 0 {
				trigger()
			}
			return nil
		})))
	}, func() { s.target.diskFault.Store(nil) })
}

// crashAfterEvent crashes the target just after it logs an election, a truncation
// or the like.
func (s *injection) crashAfterEvent() {
	s.crashOnEvent(func(event.Kind) bool { return true }, func() {})
}

// crashLeaderOnRejoin crashes the target just after it has taken a follower back.
func (s *injection) crashLeaderOnRejoin() {
	follower := s.other()
	if !s.claim(follower) {
		return
	}
	s.takeDown(follower, s.rng.Uint64())
	s.hold()
	s.crashOnEvent(func(kind event.Kind) bool { return kind == event.ISRExpand }, func() {
		s.start(follower)
		s.release(follower)
	})
}

// crashOnEvent takes down the target soon after an event that matches. It calls provoke once it is ready.
func (s *injection) crashOnEvent(matches func(event.Kind) bool, provoke func()) {
	delay := upTo(s.rng, 4*s.plan.latency)
	s.crashOnTrigger(func(trigger func()) {
		once := sync.OnceFunc(func() { time.AfterFunc(delay, trigger) })
		s.target.onEvent.Store(new(func(kind event.Kind) {
			if matches(kind) {
				once()
			}
		}))
		provoke()
	}, func() {
		s.target.onEvent.Store(nil)
		time.Sleep(delay + 1)
	})
}

func (s *injection) restart() {
	s.timeline.note("restart", "%s is asked to stop", s.target.host)
	s.target.stop()
	s.startLater()
}

// losePower, unlike a crash, tells the peers nothing until the machine is back.
func (s *injection) losePower() {
	s.net.Isolate(s.target.host)
	s.takeDown(s.target, s.rng.Uint64()&^1)
	s.hold()
	s.net.Rejoin(s.target.host)
	s.start(s.target)
}

func (s *injection) wipe() {
	s.emptyDisk()
	s.startLater()
}

func (s *injection) emptyDisk() {
	s.timeline.note("wipe", "%s gets an empty disk", s.target.host)
	s.target.destroy(s.target.disk.Wipe)
}

// crashAll takes down every machine at once, at times by one cut of all power.
func (s *injection) crashAll() {
	targets := append(s.claimOthers(func(*machine) bool { return true }), s.target)
	powerCut := s.rng.IntN(2) == 0
	s.timeline.note("crash-all", "%d machines go down", len(targets))
	for _, m := range targets {
		if powerCut {
			s.takeDown(m, 2*s.rng.Uint64N(2)) // With little or nothing of what was not synced.
		} else {
			s.takeDown(m, s.rng.Uint64())
		}
	}
	s.startAll(targets)
}

// crashInTurn takes down the brokers one after another, and the target last.
func (s *injection) crashInTurn() { s.takeDownInTurn(func() { s.takeDown(s.target, s.rng.Uint64()) }) }

// loseLastReplica takes from the last broker to run what only it may hold.
func (s *injection) loseLastReplica() {
	s.takeDownInTurn(func() { pick(s.rng, []func(){s.emptyDisk, func() { s.takeDown(s.target, 0) }})() })
}

func (s *injection) takeDownInTurn(finish func()) {
	others := s.claimOthers(func(m *machine) bool { return m.config.Broker })
	s.timeline.note("crash-in-turn", "%d machines go down in turn", len(others)+1)
	for _, m := range others {
		s.takeDown(m, s.rng.Uint64())
		s.wait(between(s.rng, 0, 2*time.Second))
		s.wakeClients()
		s.wait(between(s.rng, 0, 16*s.plan.latency))
	}
	finish()
	s.startAll(append(others, s.target))
}

// claimOthers returns, in any order, the machines that match and were free.
func (s *injection) claimOthers(match func(*machine) bool) []*machine {
	others := slices.DeleteFunc(slices.Clone(s.machines), func(m *machine) bool { return !match(m) || !s.claim(m) })
	return shuffled(s.rng, others)
}

// startAll starts machines in any order, and releases all but the target.
func (s *injection) startAll(machines []*machine) {
	for _, m := range shuffled(s.rng, machines) {
		s.wait(upTo(s.rng, 8*time.Second))
		if s.start(m); m != s.target {
			s.release(m)
		}
	}
}

// pause stops the target's network and disk. Its timers cannot be stopped.
func (s *injection) pause() {
	s.timeline.note("pause", "%s freezes", s.target.host)
	s.net.Pause(s.target.host)
	s.hang()
	s.net.Resume(s.target.host)
	s.timeline.note("", "%s thaws", s.target.host)
}

func (s *injection) hang() {
	defer s.target.hangDisk()()
	s.hold()
}

func (s *injection) withDiskFault(hook vfs.Hook) {
	s.target.diskFault.Store(&hook)
	s.hold()
	s.target.diskFault.Store(nil)
}

func (s *injection) slowDisk() {
	defer s.timeline.note("", "%s's disk is quick again", s.target.host)
	if s.rng.IntN(2) == 0 {
		s.timeline.note("slow-disk", "%s's disk hangs", s.target.host)
		s.hang()
		return
	}
	delay := upTo(s.rng, 2*time.Second)
	s.timeline.note("slow-disk", "%s's disk takes %v for each change", s.target.host, delay)
	s.withDiskFault(func(op vfs.Op) error {
		if op.Kind.Mutates() {
			time.Sleep(delay)
		}
		return nil
	})
}

func (s *injection) fullDisk() {
	m := s.target
	usage, err := m.disk.Usage("/")
	if err != nil || m.image() == nil {
		return
	}
	s.timeline.note("full-disk", "%s's disk fills up", m.host)
	m.disk.SetCapacity(usage.Total - usage.Free + s.rng.Int64N(2000))
	if s.hold(); s.rng.IntN(3) == 0 {
		s.crash()
		s.hold()
	}
	m.disk.SetCapacity(usage.Total)
	s.timeline.note("", "%s's disk has room again", m.host)
}

// failDisk fails some operations in one directory. The cure is a restart.
func (s *injection) failDisk() {
	m, dir, every := s.target, pick(s.rng, s.plan.dirs()), 1+s.rng.Int32N(20)
	s.timeline.note("failing-disk", "one in %d operations fails on %s in %s", every, m.host, dir)
	m.mayExit.Store(true)
	defer m.mayExit.Store(false)
	var ops atomic.Int32
	s.withDiskFault(func(op vfs.Op) error {
		if strings.HasPrefix(filepath.ToSlash(op.Path), dir) && ops.Add(1)%every == 0 {
			return errors.New("input/output error")
		}
		return nil
	})
	s.timeline.note("", "%s's disk is mended, and it is asked to stop", m.host)
	m.stop()
	s.startLater()
}

// flipBit damages records under a running node, or any file of a partition or
// of the controller while the node is stopped.
func (s *injection) flipBit() {
	m, stopped := s.target, s.rng.IntN(2) == 0
	if stopped {
		s.timeline.note("restart", "%s is asked to stop", m.host)
		m.stop()
		defer s.startLater()
	}
	files := slices.DeleteFunc(s.files(), func(name string) bool {
		return !stopped && (filepath.Ext(name) != ".log" || strings.Contains(name, raft.Folder))
	})
	if len(files) == 0 {
		return
	}
	name := pick(s.rng, files)
	if content, _ := vfs.ReadFile(m.disk.Clone(), name); len(content) > 0 {
		bit := s.pickBit(content)
		s.timeline.note("flipped-bit", "bit %d flips on %s in %s, at byte %d of %d", bit%8, m.host, name, bit/8, len(content))
		m.mayBeDamaged.Store(true)
		_ = m.disk.FlipBit(name, bit) // The file may have just been deleted.
		if data, _ := vfs.ReadFile(m.disk.Clone(), name); bit/8 < int64(len(data)) {
			m.flips = append(m.flips, flip{name, bit, data[bit/8]})
		}
	}
}

// pickBit favours what a batch's checksum leaves out: its offset, length and epoch.
func (s *injection) pickBit(content []byte) int64 {
	const unchecked = 16
	var starts []int
	for rest := content; ; {
		b, after, err := batch.Next(rest)
		if err != nil {
			break
		}
		starts, rest = append(starts, len(content)-len(after)-len(b)), after
	}
	if len(starts) == 0 || s.rng.IntN(2) == 0 {
		return int64(s.rng.IntN(8 * len(content)))
	}
	return int64(8*pick(s.rng, starts) + s.rng.IntN(8*unchecked))
}

// files lists what is in the folders of the target's directories.
func (s *injection) files() (names []string) {
	for _, dir := range s.plan.dirs() {
		folders, _ := s.target.disk.ReadDir(dir)
		for _, folder := range folders {
			files, _ := s.target.disk.ReadDir(filepath.Join(dir, folder.Name()))
			for _, file := range files {
				names = append(names, filepath.Join(dir, folder.Name(), file.Name()))
			}
		}
	}
	return names
}

// isolate cuts the target off from the other nodes, one way or both. Clients
// still reach it.
func (s *injection) isolate() {
	var links [][2]string
	way := s.rng.IntN(4)
	for _, m := range s.machines {
		if m != s.target && way != 0 {
			links = append(links, [2]string{s.target.host, m.host})
		}
		if m != s.target && way != 1 {
			links = append(links, [2]string{m.host, s.target.host})
		}
	}
	s.block(links...)
}

// blockLink blocks the link to one other host, one way or both.
func (s *injection) blockLink() {
	other := pick(s.rng, []string{s.other().host, s.other().host, clientHost})
	links := [][2]string{{s.target.host, other}, {other, s.target.host}}
	s.block(pick(s.rng, [][][2]string{links, links[:1], links[1:]})...)
}

func (s *injection) block(links ...[2]string) {
	s.timeline.note("partition", "blocked: %v", links)
	for _, l := range links {
		s.net.Block(l[0], l[1])
	}
	s.hold()
	for _, l := range links {
		s.net.Unblock(l[0], l[1])
	}
	s.timeline.note("", "unblocked: %v", links)
}

func (s *injection) delay() {
	to, delay := s.other().host, upTo(s.rng, 4*time.Second)
	s.timeline.note("delay", "%s to %s takes %v", s.target.host, to, delay)
	s.net.SetDelay(s.target.host, to, delay)
	s.hold()
	s.net.SetDelay(s.target.host, to, upTo(s.rng, s.plan.latency))
}

func (s *injection) reset() {
	for range 1 + s.rng.IntN(4) {
		other := pick(s.rng, []string{s.other().host, clientHost})
		s.timeline.note("cut", "connections between %s and %s are reset", s.target.host, other)
		s.net.Cut(s.target.host, other)
		s.awaitRequestsInFlight()
	}
}
