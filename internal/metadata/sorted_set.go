package metadata

import (
	"iter"
	"reflect"

	"github.com/tidwall/btree"
)

// sortedSet is a copy-on-write tree of items that order themselves. Unlike a btree.Map,
// it can be searched by several fields without building a key. Its zero value is empty.
type sortedSet[T interface{ Less(T) bool }] struct{ tree *btree.BTreeG[T] }

// fork makes later writes copy the nodes that they touch.
func (s *sortedSet[T]) fork() {
	if s.tree != nil {
		shared := *s.tree // Copy writes to its receiver.
		s.tree = shared.Copy()
	}
}

func (s *sortedSet[T]) store(item T, keep bool) {
	if s.tree == nil {
		s.tree = btree.NewBTreeGOptions(T.Less, btree.Options{NoLocks: true, Degree: 16})
	}
	if keep {
		s.tree.Set(item)
	} else {
		s.tree.Delete(item)
	}
}

func (s sortedSet[T]) len() int {
	if s.tree == nil {
		return 0
	}
	return s.tree.Len()
}

func (s sortedSet[T]) get(key T) (item T, ok bool) {
	if s.tree == nil {
		return item, false
	}
	return s.tree.Get(key)
}

// ascend visits the items from the first that is not below from, until visit returns false.
func (s sortedSet[T]) ascend(from T, visit func(T) bool) {
	if s.tree != nil {
		s.tree.Ascend(from, visit)
	}
}

// floor returns the last item that is not above key.
func (s sortedSet[T]) floor(key T) (item T, ok bool) {
	if s.tree != nil {
		s.tree.Descend(key, func(found T) bool { item, ok = found, true; return false })
	}
	return item, ok
}

func (s sortedSet[T]) all() iter.Seq[T] {
	return func(yield func(T) bool) {
		if s.tree != nil {
			s.tree.Scan(yield)
		}
	}
}

func (s sortedSet[T]) equal(other sortedSet[T]) bool {
	return s.len() == other.len() && (s.len() == 0 || reflect.DeepEqual(s.tree.Items(), other.tree.Items()))
}
