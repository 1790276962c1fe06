package console

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/internal/testkit/testutil"
	"github.com/tidemark-log/tidemark/tidemarktest"
)

func folderURL(dir string) string {
	return "file:///" + strings.TrimPrefix(filepath.ToSlash(dir), "/")
}

// bucketMetrics returns those of a broker whose bucket has failed, as the console shows, and come back.
func bucketMetrics(t *testing.T) string {
	dir, addr := filepath.Join(t.TempDir(), "mount"), testutil.Address(t)
	tidemarktest.Start(t, tidemarktest.Config{Brokers: 1, Settings: map[string]string{
		config.RemoteURLKey: folderURL(dir), config.UploadIntervalKey: "200", "tidemark.http.listen": addr,
	}})
	site := site{t: t, base: "http://" + addr, client: new(http.Client)}
	site.await("/metrics", ok, "tidemark_bucket_failing 1")
	site.await("/api/doctor", ok, "mount or create the folder")
	testkit.Check(t, os.Mkdir(dir, 0o755))
	return site.await("/metrics", ok, "tidemark_bucket_failing 0").body
}
