package replica

import (
	"bytes"
	"testing"
	"time"
)

func FuzzProtocol(f *testing.F) {
	versions := []version{lockstep, streaming}
	for _, v := range versions {
		header := requestHeader{maxWait: time.Second, maxBytes: 1, partitionBytes: 1, throttleBytes: 1}
		f.Add((&fetchRequest{serial: 1, check: 2}).appendTo(header.appendTo(nil, v), v))
		f.Add((&fetchResponse{serial: 1, status: diverged, diverging: EpochEnd{-1, 3}, check: 2}).appendTo(nil, v))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, v := range versions {
			if header, fetches, err := readRequest(data, v); err == nil && header.throttleDelay >= 0 {
				again := header.appendTo(nil, v)
				for len(fetches.Src) > 0 {
					a := readFetchRequest(&fetches, v)
					again = a.appendTo(again, v)
				}
				if !bytes.Equal(again, data) {
					t.Errorf("request %x became %x", data, again)
				}
			}
			if size := v.fetchResponseSize(); len(data) >= size {
				if a, err := readFetchResponse(data[:size], len(data)-size, v); err == nil && !bytes.HasPrefix(data, a.appendTo(nil, v)) {
					t.Errorf("response %x became %+v", data, a)
				}
			}
		}
	})
}
