package vfs

import (
	"maps"
	"math/rand/v2"
	"slices"
)

// sectorSize is the unit that a disk writes whole or not at all.
const sectorSize = 512

// Crash kills the process that uses the disk. All that it wrote stays, though
// a later PowerLoss may still take what it did not sync. Its mounts, open files
// and locks die.
func (m *Mem) Crash() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.life++
}

// Wipe is a Crash after which the disk is empty.
func (m *Mem) Wipe() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.life++
	m.boot++
	m.root, m.unsynced, m.used = newDir(), nil, 0
}

// PowerLoss is a Crash that also loses a part, chosen by seed, of what was not
// synced. Each file keeps none of its changes, all of them, a prefix, or
// scattered sectors with old bytes or zeros between them. Changes of names
// survive in any combination, except that those to one name keep their order.
// Seed 0 loses everything that was not synced.
func (m *Mem) PowerLoss(seed uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.life++
	m.boot++
	var rng *rand.Rand
	if seed != 0 {
		rng = rand.New(rand.NewPCG(seed, seed))
		m.persistSomeNames(rng)
	}
	m.unsynced, m.used = nil, 0
	m.restore(m.root, rng)
}

func (m *Mem) persistSomeNames(rng *rand.Rand) {
	odds := rng.IntN(5) // In quarters, from none to all.
	lost := map[slot]bool{}
	for _, c := range m.unsynced {
		if !lost[c.from] && !lost[c.to] && rng.IntN(4) < odds {
			c.persist()
			continue
		}
		lost[c.from], lost[c.to] = true, true
		delete(lost, slot{})
	}
}

// restore makes n and all below it what the disk holds after a power loss.
func (m *Mem) restore(n *inode, rng *rand.Rand) {
	n.unlinked = false
	if n.isDir() {
		n.entries = maps.Clone(n.durableEntries)
		for _, name := range slices.Sorted(maps.Keys(n.entries)) {
			m.restore(n.entries[name], rng)
		}
		return
	}
	if n.dirty {
		n.data, n.shared = n.survivingData(rng), true
		n.sync()
	}
	m.used += int64(len(n.data))
}

func (n *inode) survivingData(rng *rand.Rand) []byte {
	if rng == nil {
		return n.durable
	}
	cut := n.shortest + rng.IntN(len(n.data)-n.shortest+1)
	switch rng.IntN(4) {
	case 0:
		return n.durable
	case 1:
		return n.data
	case 2:
		return n.data[:cut]
	}
	size := []int{len(n.durable), len(n.data), cut}[rng.IntN(3)]
	mixed := resized(slices.Clone(n.durable), size)
	for at := 0; at < min(size, len(n.data)); at += sectorSize {
		if rng.IntN(2) == 0 {
			copy(mixed[at:min(at+sectorSize, size)], n.data[at:])
		}
	}
	return mixed
}

// syncDir persists the changes to dir. A rename is atomic, so one between two
// directories brings along the earlier changes to the other.
func (m *Mem) syncDir(dir *inode) {
	dirs := map[*inode]bool{dir: true}
	due := make([]bool, len(m.unsynced))
	for i, c := range slices.Backward(m.unsynced) {
		due[i] = dirs[c.from.dir] || dirs[c.to.dir]
		if due[i] && c.from.dir != nil && c.to.dir != nil {
			dirs[c.from.dir], dirs[c.to.dir] = true, true
		}
	}
	rest := m.unsynced[:0]
	for i, c := range m.unsynced {
		if due[i] {
			c.persist()
		} else {
			rest = append(rest, c)
		}
	}
	clear(m.unsynced[len(rest):])
	m.unsynced = rest
}

// Clone returns a separate disk as a Crash at this instant would leave it,
// without the hook. Cloning from a hook visits every crash point in one run.
func (m *Mem) Clone() *Mem {
	m.mu.Lock()
	defer m.mu.Unlock()
	copies := cloner{}
	c := NewMem()
	c.root, c.used, c.capacity, c.boot = copies.inode(m.root), m.used, m.capacity, m.boot
	for _, change := range m.unsynced {
		change.from.dir, change.to.dir = copies.inode(change.from.dir), copies.inode(change.to.dir)
		change.node = copies.inode(change.node)
		c.unsynced = append(c.unsynced, change)
	}
	return c
}

// cloner maps inodes to their copies.
type cloner map[*inode]*inode

func (copies cloner) inode(n *inode) *inode {
	if n == nil || copies[n] != nil {
		return copies[n]
	}
	c := new(*n)
	copies[n] = c
	c.lock, c.data = nil, slices.Clone(n.data)
	if c.shareAgain(); !c.shared {
		c.durable = slices.Clone(n.durable)
	}
	c.entries, c.durableEntries = copies.entries(n.entries), copies.entries(n.durableEntries)
	return c
}

func (copies cloner) entries(entries map[string]*inode) map[string]*inode {
	entries = maps.Clone(entries)
	for name, n := range entries {
		entries[name] = copies.inode(n)
	}
	return entries
}
