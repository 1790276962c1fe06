// Package seeded makes a package's property tests try the same cases in every
// run. It has no state, and imports nothing of ours, so any test may use it.
package seeded

import (
	"flag"
	"testing"
)

// Main is the TestMain of a package that uses rapid. Pass -rapid.seed to try
// other cases: the command line is parsed later, and so wins.
func Main(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}
