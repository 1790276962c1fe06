//go:build unix

package manual

import (
	"os"
	"path/filepath"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

// restoreDrill loses a node's only disk.
func restoreDrill(r *reader) {
	r.bootstrap = r.reserve()
	r.rename("127.0.0.1:9092", r.bootstrap, "/mnt/backup", r.t.TempDir())
	r.write("drill.properties", r.page.blocks("properties")[1])
	node := r.through("tidemark server").await(ready)
	r.upTo("tidemark restore")
	for _, complete := range []string{`"offsets":1000,`, `"groups":1,`} {
		r.until(r.left[0].line+" --json", complete)
	}
	r.through("tidemark restore")

	testkit.Check(r.t, node.process.Kill())
	<-node.ended
	node.exit = nil
	testkit.Check(r.t, os.RemoveAll(filepath.Join(r.dir, "drill-data")))
	r.through("tidemark server").await(ready)
}
