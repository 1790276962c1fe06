package rig

import (
	"os"
	"testing"
)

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
