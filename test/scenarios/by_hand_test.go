package scenarios

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/tidemarktest"
)

// These are things that operators do to a stopped Kafka broker, which then serves what is left.
func TestTheOnlyCopySurvivesWhatIsDoneByHand(t *testing.T) {
	const records = 6
	for name, change := range map[string]func(t *testing.T, dir, other string) (start int){
		"the oldest segments are removed with their indexes": func(t *testing.T, dir, _ string) int {
			segments := matching(t, dir, "orders-0/*.log")
			removeMatching(t, dir, "orders-0/"+strings.TrimSuffix(filepath.Base(segments[0]), "log")+"*")
			start, err := strconv.Atoi(strings.TrimSuffix(filepath.Base(segments[1]), ".log"))
			testkit.Check(t, err)
			return start
		},
		"the indexes are removed":     removing("orders-0/*.seek", "orders-0/leader-epochs"),
		"the checkpoints are removed": removing("offsets.journal", "clean-stop", ".lock", "metadata.copy"),
		"the topic's id is removed":   removing("orders-0/*.id"),
		"the node's id is removed":    removing("identity.json"),
		"the folder is moved to another log directory": func(t *testing.T, dir, other string) int {
			testkit.Check(t, os.Rename(filepath.Join(dir, "orders-0"), filepath.Join(other, "orders-0")))
			return 0
		},
		"the folder is moved away and linked": func(t *testing.T, dir, other string) int {
			away := filepath.Join(filepath.Dir(other), "away")
			testkit.Check(t, os.Rename(filepath.Join(dir, "orders-0"), away))
			testkit.Check(t, os.Symlink(away, filepath.Join(dir, "orders-0")))
			return 0
		},
		"copies are left lying around": func(t *testing.T, dir, _ string) int {
			testkit.Check(t, os.CopyFS(filepath.Join(dir, "orders-0.bak"), os.DirFS(filepath.Join(dir, "orders-0"))))
			testkit.Check(t, os.WriteFile(matching(t, dir, "orders-0/*.log")[0]+".bak", nil, 0o600))
			return 0
		},
	} {
		t.Run(name, func(t *testing.T) {
			root := t.TempDir()
			dir, other := filepath.Join(root, "a"), filepath.Join(root, "b")
			s := begin(t, tidemarktest.Config{Brokers: 1, Settings: map[string]string{"log.dirs": dir + "," + other}})
			s.create("orders", []int32{1}, "segment.bytes=1048576")
			values := numbered(strings.Repeat("x", 300_000), records)
			for _, value := range values {
				s.put(1, "orders", -1, value)
			}
			s.Stop(1)
			if _, err := os.Stat(filepath.Join(dir, "orders-0")); err != nil {
				dir, other = other, dir
			}
			start := change(t, dir, other)
			s.Restart(1)
			s.awaitLeader(1, "orders", 1)
			s.put(1, "orders", -1, "later")
			want := append(values[start:], "later")
			if differs("records", s.read("orders", 0, len(want)), want...) != nil {
				t.Errorf("the records are not those from offset %d on", start)
			}
		})
	}
}

func matching(t *testing.T, dir, pattern string) []string {
	paths, err := filepath.Glob(filepath.Join(dir, pattern))
	if len(paths) == 0 {
		t.Fatalf("no %s in %s: %v", pattern, dir, err)
	}
	return paths
}

func removeMatching(t *testing.T, dir, pattern string) {
	for _, path := range matching(t, dir, pattern) {
		testkit.Check(t, os.Remove(path))
	}
}

func removing(patterns ...string) func(t *testing.T, dir, other string) int {
	return func(t *testing.T, dir, _ string) int {
		for _, pattern := range patterns {
			removeMatching(t, dir, pattern)
		}
		return 0
	}
}
