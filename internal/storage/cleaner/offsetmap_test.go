package cleaner

import (
	"runtime"
	"strconv"
	"testing"
	"unsafe"
)

func TestALargeTableFitsItsBufferAndSparesTheHeap(t *testing.T) {
	const buffer = 2 << 20
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	m := newOffsetMap(0, 1<<30, buffer)
	defer m.release()
	runtime.ReadMemStats(&after)
	if size := len(m.slots) * int(unsafe.Sizeof(slot{})); size != len(m.slots)*slotSize || size >= buffer {
		t.Errorf("%d slots take %d bytes", len(m.slots), size)
	}
	if grown := after.TotalAlloc - before.TotalAlloc; runtime.GOOS == "linux" && grown > buffer/2 {
		t.Errorf("the heap grew by %d bytes", grown)
	}
	var keys int64
	for m.put(strconv.AppendInt(nil, keys, 10), keys) {
		keys++
	}
	if keys < int64(len(m.slots))/2 {
		t.Fatalf("%d slots took only %d keys", len(m.slots), keys)
	}
	for i := range keys {
		if key := strconv.AppendInt(nil, i, 10); !m.superseded(key, i-1) || m.superseded(key, i) {
			t.Fatalf("key %d of %d is not at its offset", i, keys)
		}
	}
}
