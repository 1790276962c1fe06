package memnet

import (
	"sync"
	"time"
)

// signal is a condition variable with an alarm clock. The alarm is only ever
// brought forward, as a waiter that wakes early just sets it again.
type signal struct {
	sync.Cond
	alarm *time.Timer
	at    time.Time // when the alarm rings, if it is set
}

// waitUntil waits for a broadcast, at most until t. The zero time never comes.
func (s *signal) waitUntil(t time.Time) {
	if !t.IsZero() {
		s.setAlarm(t)
	}
	s.Wait()
}

// ringAt broadcasts no later than t.
func (s *signal) ringAt(t time.Time) {
	if passed(t) {
		s.Broadcast()
	} else {
		s.setAlarm(t)
	}
}

func (s *signal) setAlarm(t time.Time) {
	switch {
	case !s.at.IsZero() && !t.Before(s.at):
		return
	case s.alarm == nil:
		s.alarm = time.AfterFunc(time.Until(t), s.ring)
	default:
		s.alarm.Reset(time.Until(t))
	}
	s.at = t
}

// ring takes the lock so that it cannot slip in just before a Wait.
func (s *signal) ring() {
	s.L.Lock()
	defer s.L.Unlock()
	s.at = time.Time{}
	s.Broadcast()
}
