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
	inflict  func(*strike)
	network  bool // It can overlap with any other.
	destroys bool // It loses data, and so strikes only the doomed machine.
}

func faults() []fault {
	return []fault{
		{inflict: (*strike).crash},
		{inflict: (*strike).crashMidWrite},
		{inflict: (*strike).crashAfterEvent},
		{inflict: (*strike).crashLeaderOnRejoin},
		{inflict: (*strike).restart},
		{inflict: (*strike).pause},
		{inflict: (*strike).blackout},
		{inflict: (*strike).dominoes},
		{inflict: (*strike).missAllVolumes},
		{inflict: (*strike).restoreMetadata},
		{inflict: (*strike).slowDisk},
		{inflict: (*strike).fullDisk},
		{inflict: (*strike).failDisk},
		{inflict: (*strike).lastStanding, destroys: true},
		{inflict: (*strike).losePower, destroys: true},
		{inflict: (*strike).wipe, destroys: true},
		{inflict: (*strike).missVolume, destroys: true},
		{inflict: (*strike).flipBit, destroys: true},
		{inflict: (*strike).isolate, network: true},
		{inflict: (*strike).sever, network: true},
		{inflict: (*strike).delay, network: true},
		{inflict: (*strike).reset, network: true},
	}
}

// revive starts the victim after a while.
func (s *strike) revive() {
	s.last()
	s.start(s.victim)
}

func (s *strike) start(m *machine) {
	s.timeline.note("", "%s starts", m.host)
	m.start()
}

func (s *strike) crash() {
	s.timeline.note("crash", "%s crashes", s.victim.host)
	s.victim.kill()
	s.revive()
}

// fell kills a machine, with a loss of power where the promise covers that.
func (s *strike) fell(m *machine, seed uint64) {
	if seed%2 == 0 && (s.plan.flush || m == s.doomed) {
		s.timeline.note("power-loss", "%s loses power", m.host)
		m.destroy(func() { m.disk.PowerLoss(seed / 2 % 8 * seed) }) // One in eight keeps nothing unsynced.
	} else {
		s.timeline.note("crash", "%s crashes", m.host)
		m.kill()
	}
}

// ambush fells the victim when the function that arm is given is first called.
func (s *strike) ambush(arm func(spring func()), disarm func()) {
	sprung, seed := make(chan struct{}), s.rng.Uint64()
	arm(sync.OnceFunc(func() { s.fell(s.victim, seed); close(sprung) }))
	s.hurry()
	select {
	case <-sprung:
	case <-s.ctx.Done():
	}
	disarm()
	s.revive()
}

func (s *strike) crashMidWrite() {
	var left atomic.Int32
	left.Store(1 + s.rng.Int32N(40))
	s.ambush(func(spring func()) {
		s.victim.diskFault.Store(new(vfs.Hook(func(op vfs.Op) error {
			if op.Kind.Mutates() && left.Add(-1) == 0 {
				spring()
			}
			return nil
		})))
	}, func() { s.victim.diskFault.Store(nil) })
}

// crashAfterEvent strikes just after the victim logs an election, a truncation
// or the like.
func (s *strike) crashAfterEvent() { s.ambushEvent(func(event.Kind) bool { return true }, func() {}) }

// crashLeaderOnRejoin strikes just after the victim has taken a follower back.
func (s *strike) crashLeaderOnRejoin() {
	follower := s.other()
	if !s.claim(follower) {
		return
	}
	s.fell(follower, s.rng.Uint64())
	s.last()
	s.ambushEvent(func(kind event.Kind) bool { return kind == event.ISRExpand }, func() {
		s.start(follower)
		s.release(follower)
	})
}

// ambushEvent fells the victim soon after an event that matches. It calls bait once it is ready.
func (s *strike) ambushEvent(matches func(event.Kind) bool, bait func()) {
	delay := upTo(s.rng, 4*s.plan.latency)
	s.ambush(func(spring func()) {
		once := sync.OnceFunc(func() { time.AfterFunc(delay, spring) })
		s.victim.onEvent.Store(new(func(kind event.Kind) {
			if matches(kind) {
				once()
			}
		}))
		bait()
	}, func() {
		s.victim.onEvent.Store(nil)
		time.Sleep(delay + 1)
	})
}

func (s *strike) restart() {
	s.timeline.note("restart", "%s is asked to stop", s.victim.host)
	s.victim.stop()
	s.revive()
}

// losePower, unlike a crash, tells the peers nothing until the machine is back.
func (s *strike) losePower() {
	s.net.Isolate(s.victim.host)
	s.fell(s.victim, s.rng.Uint64()&^1)
	s.last()
	s.net.Rejoin(s.victim.host)
	s.start(s.victim)
}

func (s *strike) wipe() {
	s.emptyDisk()
	s.revive()
}

func (s *strike) emptyDisk() {
	s.timeline.note("wipe", "%s gets an empty disk", s.victim.host)
	s.victim.destroy(s.victim.disk.Wipe)
}

// blackout fells every machine at once, at times by one cut of all power.
func (s *strike) blackout() {
	victims := append(s.claimOthers(func(*machine) bool { return true }), s.victim)
	powerCut := s.rng.IntN(2) == 0
	s.timeline.note("blackout", "%d machines go down", len(victims))
	for _, m := range victims {
		if powerCut {
			s.fell(m, 2*s.rng.Uint64N(2)) // With little or nothing of what was not synced.
		} else {
			s.fell(m, s.rng.Uint64())
		}
	}
	s.startAll(victims)
}

// dominoes fells the brokers one after another, and the victim last.
func (s *strike) dominoes() { s.topple(func() { s.fell(s.victim, s.rng.Uint64()) }) }

// lastStanding takes from the last broker to run what only it may hold.
func (s *strike) lastStanding() {
	s.topple(func() { pick(s.rng, []func(){s.emptyDisk, func() { s.fell(s.victim, 0) }})() })
}

func (s *strike) topple(finish func()) {
	others := s.claimOthers(func(m *machine) bool { return m.config.Broker })
	s.timeline.note("dominoes", "%d machines go down in turn", len(others)+1)
	for _, m := range others {
		s.fell(m, s.rng.Uint64())
		s.wait(between(s.rng, 0, 2*time.Second))
		s.hurry()
		s.wait(between(s.rng, 0, 16*s.plan.latency))
	}
	finish()
	s.startAll(append(others, s.victim))
}

// claimOthers returns, in any order, the machines that match and were free.
func (s *strike) claimOthers(match func(*machine) bool) []*machine {
	others := slices.DeleteFunc(slices.Clone(s.machines), func(m *machine) bool { return !match(m) || !s.claim(m) })
	return shuffled(s.rng, others)
}

// startAll starts machines in any order, and releases all but the victim.
func (s *strike) startAll(machines []*machine) {
	for _, m := range shuffled(s.rng, machines) {
		s.wait(upTo(s.rng, 8*time.Second))
		if s.start(m); m != s.victim {
			s.release(m)
		}
	}
}

// pause stops the victim's network and disk. Its timers cannot be stopped.
func (s *strike) pause() {
	s.timeline.note("pause", "%s freezes", s.victim.host)
	s.net.Pause(s.victim.host)
	s.hang()
	s.net.Resume(s.victim.host)
	s.timeline.note("", "%s thaws", s.victim.host)
}

func (s *strike) hang() {
	defer s.victim.hangDisk()()
	s.last()
}

func (s *strike) withDiskFault(hook vfs.Hook) {
	s.victim.diskFault.Store(&hook)
	s.last()
	s.victim.diskFault.Store(nil)
}

func (s *strike) slowDisk() {
	defer s.timeline.note("", "%s's disk is quick again", s.victim.host)
	if s.rng.IntN(2) == 0 {
		s.timeline.note("slow-disk", "%s's disk hangs", s.victim.host)
		s.hang()
		return
	}
	delay := upTo(s.rng, 2*time.Second)
	s.timeline.note("slow-disk", "%s's disk takes %v for each change", s.victim.host, delay)
	s.withDiskFault(func(op vfs.Op) error {
		if op.Kind.Mutates() {
			time.Sleep(delay)
		}
		return nil
	})
}

func (s *strike) fullDisk() {
	m := s.victim
	usage, err := m.disk.Usage("/")
	if err != nil || m.image() == nil {
		return
	}
	s.timeline.note("full-disk", "%s's disk fills up", m.host)
	m.disk.SetCapacity(usage.Total - usage.Free + s.rng.Int64N(2000))
	if s.last(); s.rng.IntN(3) == 0 {
		s.crash()
		s.last()
	}
	m.disk.SetCapacity(usage.Total)
	s.timeline.note("", "%s's disk has room again", m.host)
}

// failDisk fails some operations in one directory. The cure is a restart.
func (s *strike) failDisk() {
	m, dir, every := s.victim, pick(s.rng, s.plan.dirs()), 1+s.rng.Int32N(20)
	s.timeline.note("failing-disk", "one in %d operations fails on %s in %s", every, m.host, dir)
	m.excused.Store(true)
	defer m.excused.Store(false)
	var ops atomic.Int32
	s.withDiskFault(func(op vfs.Op) error {
		if strings.HasPrefix(filepath.ToSlash(op.Path), dir) && ops.Add(1)%every == 0 {
			return errors.New("input/output error")
		}
		return nil
	})
	s.timeline.note("", "%s's disk is mended, and it is asked to stop", m.host)
	m.stop()
	s.revive()
}

// flipBit damages records under a running node, or any file of a partition or
// of the controller while the node is stopped.
func (s *strike) flipBit() {
	m, stopped := s.victim, s.rng.IntN(2) == 0
	if stopped {
		s.timeline.note("restart", "%s is asked to stop", m.host)
		m.stop()
		defer s.revive()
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
		m.rotten.Store(true)
		_ = m.disk.FlipBit(name, bit) // The file may have just been deleted.
		if data, _ := vfs.ReadFile(m.disk.Clone(), name); bit/8 < int64(len(data)) {
			m.flips = append(m.flips, flip{name, bit, data[bit/8]})
		}
	}
}

// pickBit favours what a batch's checksum leaves out: its offset, length and epoch.
func (s *strike) pickBit(content []byte) int64 {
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

// files lists what is in the folders of the victim's directories.
func (s *strike) files() (names []string) {
	for _, dir := range s.plan.dirs() {
		folders, _ := s.victim.disk.ReadDir(dir)
		for _, folder := range folders {
			files, _ := s.victim.disk.ReadDir(filepath.Join(dir, folder.Name()))
			for _, file := range files {
				names = append(names, filepath.Join(dir, folder.Name(), file.Name()))
			}
		}
	}
	return names
}

// isolate cuts the victim off from the other nodes, one way or both. Clients
// still reach it.
func (s *strike) isolate() {
	var links [][2]string
	way := s.rng.IntN(4)
	for _, m := range s.machines {
		if m != s.victim && way != 0 {
			links = append(links, [2]string{s.victim.host, m.host})
		}
		if m != s.victim && way != 1 {
			links = append(links, [2]string{m.host, s.victim.host})
		}
	}
	s.block(links...)
}

// sever blocks the link to one other host, one way or both.
func (s *strike) sever() {
	other := pick(s.rng, []string{s.other().host, s.other().host, clientHost})
	links := [][2]string{{s.victim.host, other}, {other, s.victim.host}}
	s.block(pick(s.rng, [][][2]string{links, links[:1], links[1:]})...)
}

func (s *strike) block(links ...[2]string) {
	s.timeline.note("partition", "blocked: %v", links)
	for _, l := range links {
		s.net.Block(l[0], l[1])
	}
	s.last()
	for _, l := range links {
		s.net.Unblock(l[0], l[1])
	}
	s.timeline.note("", "unblocked: %v", links)
}

func (s *strike) delay() {
	to, delay := s.other().host, upTo(s.rng, 4*time.Second)
	s.timeline.note("delay", "%s to %s takes %v", s.victim.host, to, delay)
	s.net.SetDelay(s.victim.host, to, delay)
	s.last()
	s.net.SetDelay(s.victim.host, to, upTo(s.rng, s.plan.latency))
}

func (s *strike) reset() {
	for range 1 + s.rng.IntN(4) {
		other := pick(s.rng, []string{s.other().host, clientHost})
		s.timeline.note("cut", "connections between %s and %s are reset", s.victim.host, other)
		s.net.Cut(s.victim.host, other)
		s.rushIn()
	}
}
