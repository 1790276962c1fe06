package testutil

import (
	"flag"
	"testing"
)

// SeededMain is the TestMain of a package that uses rapid. It makes every run try
// the same cases. Pass -rapid.seed for others: the command line is parsed later.
func SeededMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}
