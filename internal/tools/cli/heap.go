package cli

import (
	"context"
	"log/slog"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

const (
	// garbageBytes is the most garbage that may pile up between collections, unless that is
	// under minGarbagePercent of the live heap.
	garbageBytes      = 96 << 20
	minGarbagePercent = 30
)

// limitHeap bounds the process's garbage until ctx ends. Left alone, Go lets the heap grow to
// twice what is in use, whatever a container allows and however much that is.
func limitHeap(ctx context.Context) {
	// An error means that there is no cap to stay under.
	_, _ = memlimit.Set(memlimit.WithRatio(0.75), memlimit.WithLogger(slog.New(slog.DiscardHandler)))
	if os.Getenv("GOGC") == "" {
		adjustGC(ctx, gcPercent(0))
	}
}

// adjustGC changes GOGC from its current value to suit the live heap, now and after each collection.
func adjustGC(ctx context.Context, current int) {
	if ctx.Err() != nil {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	next := gcPercent(live[0].Value.Uint64())
	if next != current {
		debug.SetGCPercent(next) // It stops the world.
	}
	// The object holds a pointer, since smaller ones may share their memory and never be freed.
	runtime.AddCleanup(new(*byte), func(percent int) { adjustGC(ctx, percent) }, next)
}

func gcPercent(liveBytes uint64) int {
	return int(max(minGarbagePercent, 100*garbageBytes/max(liveBytes, garbageBytes)))
}
