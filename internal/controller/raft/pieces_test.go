package raft

import (
	"bytes"
	"testing"

	"github.com/twmb/franz-go/pkg/kbin"
)

func FuzzPieces(f *testing.F) {
	for _, offset := range []int32{-1, 0, 2, 3, 4} {
		f.Add([]byte("abc"), int32(5), offset, []byte("de"))
	}
	f.Fuzz(func(t *testing.T, start []byte, total, offset int32, data []byte) {
		start = bytes.Clone(start) // The fuzzer's arguments can share memory, which appending would overwrite.
		body, whole, err := addPiece(start, append(kbin.AppendInt32(kbin.AppendInt32(nil, total), offset), data...))
		fits := (offset == 0 || int(offset) == len(start)) && int(offset)+len(data) <= int(total)
		if (err == nil) != fits || fits && (!bytes.Equal(body, append(start[:offset:offset], data...)) || whole != (len(body) == int(total))) {
			t.Errorf("got %q, whole %v, %v", body, whole, err)
		}
	})
}
