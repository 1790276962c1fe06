package replica

import (
	"bytes"
	"testing"
	"time"
)

func FuzzProtocol(f *testing.F) {
	f.Add((&fetchRequest{serial: 1}).appendTo((&requestHeader{maxWait: time.Second, maxBytes: 1, partitionBytes: 1, throttleBytes: 1}).appendTo(nil)))
	f.Add((&fetchResponse{serial: 1, status: diverged, diverging: EpochEnd{-1, 3}}).appendTo(nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		if header, fetches, err := readRequest(data); err == nil && header.throttleDelay >= 0 {
			again := header.appendTo(nil)
			for len(fetches.Src) > 0 {
				a := readFetchRequest(&fetches)
				again = a.appendTo(again)
			}
			if !bytes.Equal(again, data) {
				t.Errorf("request %x became %x", data, again)
			}
		}
		if len(data) >= fetchResponseSize {
			if a, err := readFetchResponse((*[fetchResponseSize]byte)(data), len(data)-fetchResponseSize); err == nil && !bytes.HasPrefix(data, a.appendTo(nil)) {
				t.Errorf("response %x became %+v", data, a)
			}
		}
	})
}
