package vfs

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestHoldersTakeTurnsWhileSimulatedTimePasses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m Mutex
		var wg sync.WaitGroup
		start := time.Now()
		for range 5 {
			wg.Go(func() {
				m.Lock()
				defer m.Unlock()
				time.Sleep(time.Hour)
			})
		}
		wg.Wait()
		if got := time.Since(start); got != 5*time.Hour {
			t.Errorf("five holders of an hour each took %v", got)
		}
		if !m.TryLock() || m.TryLock() {
			t.Error("TryLock must take a free mutex, and only a free one")
		}
	})
}
