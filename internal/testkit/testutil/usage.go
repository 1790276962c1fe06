package testutil

import (
	"os"
	"testing"
	"time"
)

// Usage is what a process has consumed since it started.
type Usage struct {
	CPU time.Duration
	// Resident and PeakResident are in bytes.
	Resident, PeakResident int64
	OpenFiles              int
}

// Benchmark runs op as b.Loop asks. Where it can, it also reports the processor
// time that op takes, which unlike ns/op holds on a busy machine.
func Benchmark(b *testing.B, op func()) {
	before, _ := Measure(os.Getpid())
	for b.Loop() {
		op()
	}
	if after, err := Measure(os.Getpid()); err == nil {
		b.ReportMetric(float64(after.CPU-before.CPU)/float64(b.N), "cpu-ns/op")
	}
}
