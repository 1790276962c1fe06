package metadata

import "github.com/tidwall/btree"

// replicaCounts counts assignments as they change, so that placing one small topic does
// not mean reading all the others.
type replicaCounts struct {
	partitions int
	replicas   btree.Map[int64, int]
	preferred  btree.Map[int64, int]
	successors btree.Map[int64, int]
}

// countChanges gathers what many records do to the counts, so that each count is written once.
type countChanges struct {
	partitions int
	replicas   map[int64]int
	preferred  map[int64]int
	successors map[int64]int
}

func (c *countChanges) add(replicas []int32, n int) {
	if c.replicas == nil {
		c.replicas, c.preferred, c.successors = map[int64]int{}, map[int64]int{}, map[int64]int{}
	}
	c.partitions += n
	for i, id := range replicas {
		c.replicas[int64(id)] += n
		switch i {
		case 0:
			c.preferred[int64(id)] += n
		case 1:
			c.successors[pair(replicas[0], id)] += n
		}
	}
}

func (c *replicaCounts) apply(changes countChanges) {
	c.partitions += changes.partitions
	count(&c.replicas, changes.replicas)
	count(&c.preferred, changes.preferred)
	count(&c.successors, changes.successors)
}

func count(tree *btree.Map[int64, int], changes map[int64]int) {
	for key, n := range changes {
		old, _ := tree.Get(key)
		tree.Set(key, old+n)
	}
}

func pair(first, second int32) int64 { return int64(first)<<32 | int64(uint32(second)) }

// NumPartitions returns how many partitions all topics have together.
func (m *Image) NumPartitions() int { return m.replicaCounts.partitions }

// NumReplicas returns how many replicas are assigned to a broker.
func (m *Image) NumReplicas(broker int32) int {
	n, _ := m.replicaCounts.replicas.Get(int64(broker))
	return n
}

// NumPreferred returns how many partitions prefer a broker as their leader.
func (m *Image) NumPreferred(broker int32) int {
	n, _ := m.replicaCounts.preferred.Get(int64(broker))
	return n
}

// NumSuccessions returns how many assignments begin with first, then second:
// the leaderships that second inherits when first dies.
func (m *Image) NumSuccessions(first, second int32) int {
	n, _ := m.replicaCounts.successors.Get(pair(first, second))
	return n
}
