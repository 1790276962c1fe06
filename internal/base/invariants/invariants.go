// Package invariants lets code check its own state in tests at no cost in
// production. A failed check is a bug, so it panics:
//
//	if invariants.Enabled() && highWatermark > end {
//		panic(fmt.Sprintf("high watermark %d is past the log's end %d", highWatermark, end))
//	}
package invariants

import "testing"

// Enabled reports whether to run cheap checks: in every test binary, and in
// any build with the race detector or the "invariants" tag. Benchmarks and
// allocation tests run them too, so such a check takes constant time and
// allocates nothing unless it fails. Any other check belongs under [Expensive].
func Enabled() bool { return Expensive || testing.Testing() }
