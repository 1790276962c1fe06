package config

import (
	"maps"
	"slices"
)

// Reload returns n, which must have no dynamic settings, with those of next's that can
// change while a node runs. It also names the keys that it changed, and those that differ
// but need a restart. The keys in fixed always do.
func (n *Node) Reload(next *Node, fixed []string) (reloaded *Node, changed, needRestart []string) {
	merged, both := *n, maps.Clone(n.layers.static)
	merged.layers.static = maps.Clone(n.layers.static)
	maps.Copy(both, next.layers.static)
	keys := newTable(&draft{Node: &merged})
	for _, name := range slices.Sorted(maps.Keys(both)) {
		s, set := next.layers.static[name]
		if old, was := n.layers.static[name]; was == set && old.value == s.value {
			continue
		}
		k := keys[name]
		if !k.scope.allows(true) && !k.scope.allows(false) || slices.Contains(fixed, name) || slices.Contains(listenerListKeys(), name) {
			needRestart = append(needRestart, name)
			continue
		}
		if merged.layers.static[name] = s; !set {
			delete(merged.layers.static, name)
			s.value = k.def
		}
		_ = k.field.parse(s.value) // As in WithDynamic.
		changed = append(changed, name)
	}
	merged.topic = merged.topicDefaults()
	return &merged, changed, needRestart
}
