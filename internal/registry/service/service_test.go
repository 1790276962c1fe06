package service

import (
	"runtime"
	"sync"
	"testing"

	"github.com/tidemark-log/tidemark/internal/registry"
)

func TestALongQueryHoldsUpNoShortOneWhileAChangeWaits(t *testing.T) {
	s := New(Options{})
	defer s.Close()
	var tasks sync.WaitGroup
	defer tasks.Wait()
	began, finish := make(chan struct{}), make(chan struct{})
	defer close(finish)
	tasks.Go(func() {
		_ = s.Parse(t.Context(), func(*registry.State) error {
			close(began)
			<-finish
			return nil
		})
	})
	<-began
	tasks.Go(func() { s.replace(newCopy([16]byte{1})) })
	// A lock refuses new readers once a writer waits for it.
	admits := func(mu *sync.RWMutex) bool {
		if !mu.TryRLock() {
			return false
		}
		mu.RUnlock()
		return true
	}
	for admits(&s.parseMu) && admits(&s.copyMu) {
		runtime.Gosched()
	}
	if !admits(&s.copyMu) {
		t.Error("a validated write would wait for the long query")
	}
}
