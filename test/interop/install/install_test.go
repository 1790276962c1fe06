//go:build dist

package install

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

func checkout(t *testing.T, parts ...string) string {
	path, err := testkit.Path(parts...)
	testkit.Check(t, err)
	return path
}

// run runs a command in dir, and returns what it printed.
func run(t *testing.T, dir string, argv ...string) string {
	t.Helper()
	cmd := testkit.Command(t.Context(), argv...)
	cmd.Dir = dir
	return strings.TrimSpace(testkit.Run(t, cmd).OK(t))
}

// unpack makes the archive of a platform, and returns the directory that it unpacks to.
func unpack(t *testing.T, platform string) string {
	dir := t.TempDir()
	run(t, checkout(t), "make", "dist", "DIST="+dir, "PLATFORMS="+platform)
	archive, _, _ := strings.Cut(run(t, dir, "shasum", "-c", "SHA256SUMS"), ":")
	run(t, dir, "tar", "-xzf", archive)
	return filepath.Join(dir, strings.TrimSuffix(archive, ".tar.gz"))
}

func TestTheArchiveWorksOutsideTheCheckout(t *testing.T) {
	unpacked := unpack(t, runtime.GOOS+"-"+runtime.GOARCH)
	for _, name := range []string{"docs/install.md", "deploy/tidemark.service"} {
		_, err := os.Stat(filepath.Join(unpacked, name))
		testkit.Check(t, err)
	}
	build := run(t, unpacked, "go", "version", "-m", "tidemark")
	if !strings.Contains(build, "CGO_ENABLED=0") {
		t.Errorf("the binary is not static:\n%s", build)
	}
	notices := run(t, unpacked, "cat", "THIRD-PARTY-NOTICES")
	for line := range strings.Lines(build) {
		if f := strings.Fields(line); f[0] == "dep" && !strings.Contains(notices, f[1]+" "+f[2]+": ") {
			t.Errorf("the notices lack %s", f[1])
		}
	}
	tryOut(t, filepath.Join(unpacked, "tidemark"))
}

func TestAnInstallFromAGitURLWorks(t *testing.T) {
	dir := t.TempDir()
	clone := filepath.Join(dir, "clone")
	run(t, dir, "git", "clone", "--quiet", "file://"+checkout(t), clone)
	run(t, clone, "env", "GOBIN="+dir, "go", "install", "-buildvcs=true", "./cmd/tidemark")
	testkit.Check(t, os.RemoveAll(clone))
	tryOut(t, filepath.Join(dir, "tidemark"))
}

// tryOut runs a cluster of an installed binary, and uses it through the same.
func tryOut(t *testing.T, binary string) {
	commit := run(t, checkout(t), "git", "rev-parse", "HEAD")
	t.Chdir(t.TempDir())
	t.Setenv("TIDEMARK_BINARY", binary)
	if version := run(t, ".", binary, "version"); !strings.Contains(version, commit) {
		t.Errorf("%q does not name commit %s", version, commit)
	}
	outliveALeader(t, testkit.Start(t, testkit.Options{}))
}

// outliveALeader writes before and after a leader is killed, and reads it all.
func outliveALeader(t *testing.T, c *testkit.Cluster) {
	binary, err := testkit.Binary(t.Context())
	testkit.Check(t, err)
	tidemark := func(input string, args ...string) string {
		cmd := testkit.Command(testkit.Context(t), append(append([]string{binary}, args...), "--bootstrap-server", c.Bootstrap(), "--topic", "orders")...)
		cmd.Stdin = strings.NewReader(input)
		return testkit.Run(t, cmd).OK(t)
	}
	tidemark("", "topics", "--create")
	tidemark("one\ntwo\n", "produce")
	leader(t, c).Kill()
	tidemark("three\n", "produce")
	if got := tidemark("", "consume", "--from-beginning", "--max-messages", "3"); got != "one\ntwo\nthree\n" {
		t.Errorf("read %q", got)
	}
}

func leader(t *testing.T, c *testkit.Cluster) (n *testkit.Node) {
	client := c.Connect(t)
	ctx := testkit.Context(t)
	testkit.Check(t, testkit.Await(ctx, func() error {
		m, err := kadm.NewClient(client).Metadata(ctx, "orders")
		for _, b := range m.Brokers {
			for _, n = range c.Nodes {
				if p, ok := m.Topics["orders"].Partitions[0]; ok && p.Leader == b.NodeID && strings.HasSuffix(n.Addr, ":"+strconv.Itoa(int(b.Port))) {
					return nil
				}
			}
		}
		return errors.Join(errors.New("the topic has no leader"), err)
	}))
	return n
}
