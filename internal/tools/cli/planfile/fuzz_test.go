package planfile

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// FuzzPlans gives any file to every reader. An error names the file, and a plan
// that is accepted means the same once it is written out again.
func FuzzPlans(f *testing.F) {
	f.Add(`{"version":1,"partitions":[{"topic":"a","partition":0,"replicas":[1,2],"log_dirs":["any","/d"]},` + "\n" + `{"topic":"b","partition":1,"replicas":[3]}]}`)
	f.Add(`{"topics":[{"topic":"a"},],"version":1}`)
	f.Add("topic;partition;offset\na;0;17\n")
	path := filepath.Join(f.TempDir(), "plan")
	f.Fuzz(func(t *testing.T, text string) {
		write := func(data []byte) {
			if err := os.WriteFile(path, data, 0o600); err != nil {
				t.Fatal(err)
			}
		}
		write([]byte(text))
		_, electionErr := ReadElection(path)
		_, topicsErr := ReadTopics(path)
		_, offsetsErr := ReadOffsets(path)
		plan, err := ReadReassignment(path)
		for _, err := range []error{electionErr, topicsErr, offsetsErr, err} {
			if err != nil && !strings.Contains(err.Error(), path) {
				t.Fatalf("the error does not name the file: %v", err)
			}
		}
		if err != nil {
			return
		}
		written, _ := json.Marshal(Plan{Version: 1, Partitions: plan})
		write(written)
		again, err := ReadReassignment(path)
		if rewritten, _ := json.Marshal(Plan{Version: 1, Partitions: again}); err != nil || !bytes.Equal(written, rewritten) {
			t.Fatalf("%s came back as %s, %v", written, rewritten, err)
		}
	})
}
