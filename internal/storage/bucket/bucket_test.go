package bucket_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/storage/bucket"
	"github.com/tidemark-log/tidemark/internal/testkit/buckettest"
)

func folderURL(dir string) string {
	return "file:///" + strings.TrimPrefix(filepath.ToSlash(dir), "/")
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// S3 gets the same checks in test/interop, against a real server.
func TestStoresAgree(t *testing.T) {
	mem := bucket.NewMem()
	for _, s := range []bucket.Store{
		must(bucket.Open(folderURL(t.TempDir()))), must(mem.Open("s3://one/a")), bucket.Watch(must(mem.Open("s3://one/ab"))),
	} {
		buckettest.Check(t, s)
	}
}

func TestAMissingMountIsNoEmptyStore(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "mount")
	s := must(bucket.Open(folderURL(dir)))
	_, readErr := bucket.Read(t.Context(), s, "a")
	_, listErr := s.Folders(t.Context(), "")
	for _, err := range []error{readErr, listErr, bucket.Write(t.Context(), s, "a", nil), s.Delete(t.Context(), "a")} {
		if err == nil || errors.Is(err, bucket.ErrNotFound) || !strings.Contains(err.Error(), "mount or create") {
			t.Errorf("got %v", err)
		}
	}
	if _, err := os.Stat(dir); err == nil {
		t.Error("the folder was created")
	}
}

func TestMemListsInPages(t *testing.T) {
	mem, listed := bucket.NewMem(), 0
	for i := range 2000 {
		_ = bucket.Write(t.Context(), mem, fmt.Sprint("k/", i), nil)
	}
	for range mem.List(t.Context(), "k/", "") {
		listed++
	}
	if listed != 2000 {
		t.Errorf("listed %d of 2000", listed)
	}
}

func TestHealthFollowsEachKindOfRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mem := bucket.NewMem()
		s := bucket.Watch(mem)
		onWrites := func(fault bucket.Fault) error {
			mem.SetFaults(func(op bucket.Op, _ string) bucket.Fault { return map[bucket.Op]bucket.Fault{bucket.OpPut: fault}[op] })
			return bucket.Write(t.Context(), s, "a", []byte("x"))
		}
		if err := onWrites(bucket.Fault{LoseReply: true}); !errors.Is(err, bucket.ErrInjected) {
			t.Fatal(err)
		}
		must(bucket.Read(t.Context(), s, "a"))
		if h := s.Health(); !strings.Contains(h.Error, "cannot write") {
			t.Errorf("a read that works hides the refused write: %+v", h)
		}
		err := onWrites(bucket.Fault{Stall: true})
		if h := s.Health(); err == nil || h.Failing != bucket.StallTimeout || h.Delay != bucket.StallTimeout || h.Failures != 2 {
			t.Errorf("a stall gave %v, and %+v", err, h)
		}
		time.Sleep(time.Minute)
		err = onWrites(bucket.Fault{Delay: 7 * time.Second})
		if h := s.Health(); err != nil || h.Error != "" || h.Delay != 7*time.Second || h.WrittenBytes != 1 || h.ReadBytes != 1 {
			t.Errorf("a slow write gave %v, and %+v", err, h)
		}
	})
}

func TestS3ErrorsGiveTheServersCode(t *testing.T) {
	for code, status := range map[string]int{"AccessDenied": http.StatusForbidden, "NoSuchBucket": http.StatusNotFound} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(status)
			fmt.Fprintf(w, "<Error><Code>%s</Code><Message>No.</Message></Error>", code)
		}))
		s := must(bucket.NewS3(must(config.ParseBucketURL("s3://logs/p?region=test&endpoint="+server.URL)), credentials.NewStaticV4("id", "secret", "")))
		_, err := bucket.Read(t.Context(), s, "a")
		if err == nil || errors.Is(err, bucket.ErrNotFound) || !strings.Contains(err.Error(), "s3://logs/p/a: "+code) {
			t.Errorf("%s gave %v", code, err)
		}
		server.Close()
	}
}
