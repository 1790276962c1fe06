package testutil

import (
	"fmt"
	"testing"
)

// BenchmarkGrowth runs a job at its usual size, and at ten times that.
func BenchmarkGrowth(b *testing.B, name string, usual int, job func(b *testing.B, size int)) {
	for _, size := range []int{usual, 10 * usual} {
		b.Run(fmt.Sprintf("%s/%d", name, size), func(b *testing.B) { job(b, size) })
	}
}
