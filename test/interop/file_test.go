//go:build interop

package interop

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

// goSources returns at least size bytes of real text: Go's own sources, over
// again if need be. Empty lines are left out, since kcat does not send them.
func goSources(t *testing.T, size int) (text []byte) {
	root := strings.TrimSpace(testkit.Run(t, testkit.Command(t.Context(), "go", "env", "GOROOT")).OK(t))
	for len(text) < size {
		testkit.Check(t, filepath.WalkDir(filepath.Join(root, "src")+"/", func(name string, entry fs.DirEntry, err error) error {
			if err != nil || len(text) >= size || entry.IsDir() || filepath.Ext(name) != ".go" {
				return err
			}
			content, err := os.ReadFile(name)
			for line := range bytes.SplitSeq(content, []byte("\n")) {
				if len(line) > 0 && len(line) < 100_000 {
					text = append(append(text, line...), '\n')
				}
			}
			return err
		}))
	}
	return text
}

func TestTextFileComesBackIdenticalThoughItsLeaderIsKilled(t *testing.T) {
	t.Parallel()
	text := goSources(t, 100<<20)
	c := start(t, testkit.Options{})
	c.createTopic("text", 1)
	leader := c.leader("text")

	// Without -E, kcat gives up at the first broker that it cannot reach.
	produce := testkit.Command(testkit.Context(t), "kcat", "-b", c.Bootstrap(), "-P", "-E", "-t", "text", "-X", "enable.idempotence=true")
	produce.Stderr = t.Output()
	input, err := produce.StdinPipe()
	testkit.Check(t, err)
	testkit.Check(t, produce.Start())
	_, err = input.Write(text[:len(text)/2])
	testkit.Check(t, err)
	leader.Kill()
	_, err = input.Write(text[len(text)/2:])
	testkit.Check(t, err)
	testkit.Check(t, input.Close())
	testkit.Check(t, produce.Wait())

	got := testkit.Run(t, testkit.Command(testkit.Context(t), "kcat", "-b", c.Bootstrap(), "-C", "-E", "-t", "text", "-e", "-q",
		"-X", "queued.min.messages=10000000")).OK(t)
	if got != string(text) {
		t.Fatalf("%d bytes went in, and %d different ones came out", len(text), len(got))
	}
	c.restart(leader)
	testkit.Eventually(c.t, func() error { return c.compareCopies("text-0") })
}

func (c *cluster) segments(n *testkit.Node, partition string) []string {
	names, err := filepath.Glob(filepath.Join(n.Data, partition, "*.log"))
	testkit.Check(c.t, err)
	return names
}

func (c *cluster) compareCopies(partition string) error {
	var first []byte
	for i, n := range c.Nodes {
		var log []byte
		for _, name := range c.segments(n, partition) {
			segment, err := os.ReadFile(name)
			testkit.Check(c.t, err)
			log = append(log, segment...)
		}
		if i == 0 {
			first = log
		}
		if len(log) == 0 || !bytes.Equal(log, first) {
			return fmt.Errorf("node 1's copy of %s has %d bytes, and node %d's %d different ones", partition, len(first), n.ID, len(log))
		}
	}
	return nil
}
