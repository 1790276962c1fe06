package replica

import (
	"bytes"
	"testing"
	"time"
)

func FuzzProtocol(f *testing.F) {
	f.Add((&ask{serial: 1}).appendTo((&terms{maxWait: time.Second, maxBytes: 1, partitionBytes: 1, throttleBytes: 1}).appendTo(nil)))
	f.Add((&answer{serial: 1, verdict: diverged, diverging: EpochEnd{-1, 3}}).appendTo(nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		if terms, asks, err := readRequest(data); err == nil && terms.throttleDelay >= 0 {
			again := terms.appendTo(nil)
			for len(asks) > 0 {
				a := asks.ask()
				again = a.appendTo(again)
			}
			if !bytes.Equal(again, data) {
				t.Errorf("request %x became %x", data, again)
			}
		}
		if len(data) >= answerSize {
			if a, err := readAnswer((*[answerSize]byte)(data), len(data)-answerSize); err == nil && !bytes.HasPrefix(data, a.appendTo(nil)) {
				t.Errorf("answer %x became %+v", data, a)
			}
		}
	})
}
