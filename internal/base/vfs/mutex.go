package vfs

import "sync"

// Mutex is the mutex to use where it is held across disk or network I/O. Its zero
// value is unlocked.
//
// In testing/synctest, time stops while any goroutine waits for a sync.Mutex,
// so a holder that waits for a slow simulated disk would never wake. Waiting on
// a condition variable lets time go on.
type Mutex struct {
	mu    sync.Mutex
	held  bool
	freed *sync.Cond // nil until someone has had to wait: each replica has five of these
}

// Lock waits until the mutex is free, and takes it.
func (m *Mutex) Lock() {
	m.mu.Lock()
	for m.held {
		if m.freed == nil {
			m.freed = sync.NewCond(&m.mu)
		}
		m.freed.Wait()
	}
	m.held = true
	m.mu.Unlock()
}

// TryLock takes the mutex if it is free, and reports whether it did.
func (m *Mutex) TryLock() bool {
	m.mu.Lock()
	free := !m.held
	m.held = true
	m.mu.Unlock()
	return free
}

// Unlock frees the mutex.
func (m *Mutex) Unlock() {
	m.mu.Lock()
	m.held = false
	freed := m.freed
	m.mu.Unlock()
	if freed != nil {
		freed.Signal()
	}
}
