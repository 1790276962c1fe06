package txn

import (
	"errors"
	"testing"
	"time"
)

func TestAfterAnAbortAnOldConnectionMustRepeatItsFirstWrite(t *testing.T) {
	s, producer := NewService(Options{}), Producer{ID: 7}
	old := Connection{Peer: "a", Opened: time.Now().Add(-time.Minute)}
	s.noteAbort(producer, a0[0])
	for i, step := range []struct {
		producer Producer
		to       Partition
		from     Connection
		want     error
	}{
		{producer, b0[0], old, nil},
		{Producer{ID: 7, Epoch: 1}, a0[0], old, nil},
		{producer, a0[0], Connection{Peer: "b", Opened: time.Now()}, nil},
		{producer, a0[0], old, ErrOldConnection},
		{producer, a0[0], old, nil},
	} {
		if err := s.admitFirstWrite(step.producer, step.to, step.from); !errors.Is(err, step.want) {
			t.Errorf("write %d got %v, want %v", i, err, step.want)
		}
	}
}
