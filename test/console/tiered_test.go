package console

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/admin/search"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/tidemarktest"
)

// search takes a search's steps as the page does. It returns the offsets that it finds, or why it could not finish.
func (s site) search(query string) (offsets []int64, err error) {
	s.t.Helper()
	for method, ctx := http.MethodGet, testkit.Context(s.t); ctx.Err() == nil; method = http.MethodPost {
		var reply struct{ Page search.Step }
		status, body := s.do(method, "/api/search?"+query)
		if status != ok || json.Unmarshal([]byte(body), &reply) != nil || strings.Contains(body, `"problem"`) {
			return offsets, fmt.Errorf("%d: %s", status, body)
		}
		for _, hit := range reply.Page.Hits {
			offsets = append(offsets, hit.Offset)
		}
		if len(reply.Page.Left) == 0 {
			return offsets, nil
		}
		left, _ := json.Marshal(reply.Page.Left)
		s = s.with(func(r *http.Request) { r.Body = io.NopCloser(strings.NewReader(string(left))) })
	}
	return offsets, fmt.Errorf("the search for %s does not end", query)
}

func TestRecordsInTheBucketAreFoundAndNeverTakenForDeleted(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "mount")
	testkit.Check(t, os.Mkdir(dir, 0o755))
	site, cluster := serve(t, tidemarktest.Config{Brokers: 1, Settings: map[string]string{
		config.RemoteURLKey: folderURL(dir), config.UploadIntervalKey: "200", "remote.log.manager.task.interval.ms": "100", "offsets.topic.num.partitions": "1",
	}}, 1, nil)
	u := connect(t, cluster.Addrs())
	testkit.CreateTopic(t, u.admin, "orders", 1, 1, "remote.storage.enable=true", "local.retention.ms=1")
	first := time.Now().Add(-time.Hour).Truncate(time.Second).UTC()
	var records []*kgo.Record
	for i := range 120 {
		records = append(records, &kgo.Record{Topic: "orders", Key: fmt.Append(nil, i%50), Value: []byte("sale"), Timestamp: first.Add(time.Duration(i) * time.Second)})
	}
	u.write(records...)
	u.commit("billing", "orders", 10)
	testkit.Eventually(t, func() error {
		starts, err := u.admin.ListLocalLogStartOffsets(u.ctx, "orders")
		if start, _ := starts.Lookup("orders", 0); err != nil || start.Offset != 120 {
			return fmt.Errorf("the local log starts at %d, with the error %v", start.Offset, err) //nolint:errorlint // It may be nil.
		}
		return nil
	})
	finds := func(query string, want ...int64) {
		t.Helper()
		testkit.Eventually(t, func() error {
			got, err := site.search("topic=orders&key=7&" + query)
			if err == nil && !slices.Equal(got, want) {
				t.Fatalf("%s found %v, want %v", query, got, want)
			}
			return err
		})
	}
	finds("start=newest", 107, 57, 7)
	finds("start=since&time="+first.Add(30*time.Second).Format(time.RFC3339), 57, 107)
	site.await("/api/whole-record?topic=orders&offset=7", ok, encoded("sale"))

	// A leader that starts without its bucket cannot tell where the log starts.
	cluster.Stop(1)
	testkit.Check(t, os.Rename(dir, dir+"-away"))
	cluster.Restart(1)
	site.await("/api/group?group=billing", ok, `"end":120,"lag":110`).omits(`"missed":110`)
	site.await("/api/search?topic=orders", ok, `"problem"`, "cannot be reached in the bucket")
	testkit.Check(t, os.Rename(dir+"-away", dir))
	finds("start=oldest", 7, 57, 107)
}
