//go:build !race && !invariants

package invariants

// Expensive is true in builds with the race detector or the "invariants" tag.
// Checks that walk a whole structure or allocate are compiled in only then.
const Expensive = false
