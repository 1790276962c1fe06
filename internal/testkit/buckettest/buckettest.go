// Package buckettest holds the checks that every bucket.Store must pass.
package buckettest

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark-log/tidemark/internal/storage/bucket"
)

// Check tests a store, which must be empty.
func Check(t *testing.T, s bucket.Store) {
	for _, key := range []string{"b", "a/x/2", "a/x/1", "a/y", "ab/1", "a/é +%"} {
		if err := errors.Join(bucket.Write(t.Context(), s, key, []byte("old")), bucket.Write(t.Context(), s, key, []byte("0123456789"))); err != nil {
			t.Fatal(err)
		}
	}
	checkReads(t, s)
	checkListings(t, s)
	checkErrors(t, s)
}

func checkReads(t *testing.T, s bucket.Store) {
	for _, c := range []struct {
		offset, length int64
		want           string
	}{{0, -1, "0123456789"}, {0, 1, "0"}, {3, 2, "34"}, {8, -1, "89"}, {8, 5, "89"}, {10, 1, ""}, {99, -1, ""}, {4, 0, ""}} {
		body, err := s.Get(t.Context(), "a/é +%", c.offset, c.length)
		if err != nil {
			t.Fatal(err)
		}
		got, err := io.ReadAll(body)
		if err = errors.Join(err, body.Close()); err != nil || string(got) != c.want {
			t.Errorf("%d bytes from %d are %q, %v; want %q", c.length, c.offset, got, err, c.want)
		}
	}
	if o, err := s.Stat(t.Context(), "b"); err != nil || o.Size != 10 || o.Modified.IsZero() {
		t.Errorf("Stat gave %+v, %v", o, err)
	}
	if err := bucket.ReadRange(t.Context(), s, "b", 8, make([]byte, 3)); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("a range past the end gave %v", err)
	}
}

func list(t *testing.T, s bucket.Store, prefix, after string) string {
	var keys []string
	for o, err := range s.List(t.Context(), prefix, after) {
		if err != nil {
			t.Fatal(err)
		}
		keys = append(keys, o.Key)
	}
	return strings.Join(keys, ",")
}

func checkListings(t *testing.T, s bucket.Store) {
	for _, c := range [][3]string{
		{"", "", "a/x/1,a/x/2,a/y,a/é +%,ab/1,b"}, {"a/", "", "a/x/1,a/x/2,a/y,a/é +%"}, {"a/x/", "a/x/1", "a/x/2"},
		{"a", "a/y", "a/é +%,ab/1"}, {"a/x/2", "", "a/x/2"}, {"c/", "", ""},
	} {
		if got := list(t, s, c[0], c[1]); got != c[2] {
			t.Errorf("%q after %q lists %s, want %s", c[0], c[1], got, c[2])
		}
	}
	for prefix, want := range map[string][]string{"": {"a", "ab"}, "a/": {"x"}, "c/": nil} {
		if got, err := s.Folders(t.Context(), prefix); err != nil || !slices.Equal(got, want) {
			t.Errorf("the folders of %q are %v, %v; want %v", prefix, got, err, want)
		}
	}
	for range 2 {
		if err := s.Delete(t.Context(), "ab/1"); err != nil || list(t, s, "ab", "") != "" {
			t.Errorf("Delete left the object, or gave %v", err)
		}
	}
}

func checkErrors(t *testing.T, s bucket.Store) {
	_, readErr := bucket.Read(t.Context(), s, "a/none")
	_, statErr := s.Stat(t.Context(), "a/none")
	for _, err := range []error{readErr, statErr} {
		if !errors.Is(err, bucket.ErrNotFound) || !strings.Contains(err.Error(), "a/none") {
			t.Errorf("a missing object gave %v", err)
		}
	}
	for _, key := range []string{"", "../b", "/b", "a//b", `..\b`} {
		if err := bucket.Write(t.Context(), s, key, nil); err == nil {
			t.Errorf("the key %q was accepted", key)
		}
	}
	if err := s.Put(t.Context(), "short", strings.NewReader("abc"), 4); err == nil || list(t, s, "short", "") != "" {
		t.Errorf("a body that ends early gave %v, or an object", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	var last error
	for _, last = range s.List(ctx, "", "") {
		continue
	}
	if last == nil {
		t.Error("a cancelled listing passed for a complete one")
	}
}
