//go:build unix

package security

import (
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/node"
	"github.com/tidemark-log/tidemark/internal/testkit"
)

func TestDataIsForTheNodesOwnUser(t *testing.T) {
	t.Parallel()
	root, outside := t.TempDir(), filepath.Join(t.TempDir(), "other")
	c := prepare(t, "x", props{"log.dirs": filepath.Join(root, "data"), "metadata.log.dir": filepath.Join(root, "metadata")})
	testkit.Check(c.t, os.WriteFile(outside, nil, 0o600))
	testkit.Check(c.t, os.Chmod(outside, 0o644))
	run := func(use func(client)) {
		cfg, _, err := config.FromMap(c.nodes[1].Properties)
		testkit.Check(c.t, err)
		n, err := node.Start(node.Options{Config: cfg, FS: vfs.OS(), Network: c.net.Host("node1"), Logger: slog.New(slog.DiscardHandler)})
		testkit.Check(c.t, err)
		defer func() { testkit.Check(c.t, n.Stop()) }()
		testkit.Check(c.t, n.AwaitReady(testkit.Context(c.t)))
		use(c.connect(brokerAt(1)))
	}
	each := func(visit func(path string, mode fs.FileMode)) {
		testkit.Check(c.t, filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
			if err == nil && path != root && info.Mode()&fs.ModeSymlink == 0 {
				visit(path, info.Mode())
			}
			return err
		}))
	}
	closed := func(path string, mode fs.FileMode) {
		if mode != 0o600 && mode != fs.ModeDir|0o700 {
			t.Errorf("%s has the mode %v", path, mode)
		}
	}

	run(func(conn client) { conn.createFixtures() })
	each(closed)

	// These are the modes that the first release leaves.
	each(func(path string, mode fs.FileMode) {
		testkit.Check(c.t, os.Chmod(path, mode|mode>>3&0o050|mode>>6&0o005))
	})
	testkit.Check(c.t, os.Symlink(outside, filepath.Join(root, "metadata", "link")))
	run(func(conn client) { conn.eventually(read(theTopic)) })
	each(closed)
	if info, err := os.Stat(outside); err != nil || info.Mode() != 0o644 {
		t.Errorf("a link was followed: %v, %v", info, err)
	}
}
