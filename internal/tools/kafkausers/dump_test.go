package kafkausers

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

var key = base64.StdEncoding.EncodeToString(make([]byte, 32))

// entry is a batch of one record, which removes the credential if iterations is 0.
func entry(offset int, user string, iterations int) string {
	payload := fmt.Sprintf(`{"type":"USER_SCRAM_CREDENTIAL_RECORD","version":0,"data":{"name":%q,"mechanism":1,"salt":"c2FsdA==","storedKey":%q,"serverKey":%[2]q,"iterations":%d}}`, user, key, iterations)
	if iterations == 0 {
		payload = fmt.Sprintf(`{"type":"REMOVE_USER_SCRAM_CREDENTIAL_RECORD","version":0,"data":{"name":%q,"mechanism":1}}`, user)
	}
	return fmt.Sprintf("baseOffset: %d lastOffset: %[1]d count: 1\n| offset: %[1]d CreateTime: 1 keySize: -1 headerKeys: [] payload: %s\n", offset, payload)
}

func summary(all []metadata.Credential, err error) string {
	if err != nil {
		return err.Error()
	}
	var parts []string
	for _, c := range all {
		parts = append(parts, fmt.Sprint(c.User, ":", c.Iterations))
	}
	return fmt.Sprint(parts)
}

func TestADumpGivesWhatStandsAtItsEnd(t *testing.T) {
	const log = "Dumping a.log\n"
	early := log + entry(0, "ann", 1) + entry(1, "gone", 1)
	snapshot := "Dumping a.checkpoint\nSnapshot end offset: 3, epoch: 1\n" + entry(0, "ann", 2) + entry(7, "bob", 2)
	late := log + entry(3, "ann", 3) + entry(4, "bob", 0)
	for _, c := range [][2]string{
		{early, "[ann:1 gone:1]"},
		{snapshot + early, "[ann:2 bob:2]"},
		{late + snapshot + early, "[ann:3]"},
		{"\uFEFF" + strings.ReplaceAll(snapshot+late, "\n", "\r\n"), "[ann:3]"},
		{early + late, "lacks the offsets 2 to 2"},
		{late, "lacks the offsets 0 to 2"},
		{early[:len(early)-30], "line 5: this SCRAM record is cut short"},
		{strings.Replace(early, key, "", 1), `line 3: the credential of "ann" lacks`},
		{log, "--cluster-metadata-decoder"},
	} {
		if got := summary(FromDump(strings.NewReader(c[0]))); !strings.Contains(got, c[1]) {
			t.Errorf("got %s, want %s, from\n%s", got, c[1], c[0])
		}
	}
}

func znode() []byte {
	return fmt.Appendf(nil, `{"version":1,"config":{"producer_byte_rate":"5","SCRAM-SHA-256":"salt=c2FsdA==,stored_key=%s,server_key=%[1]s,iterations=8192"}}`, key)
}

func TestZnodesHaveEncodedNames(t *testing.T) {
	if got := summary(FromZnodes(map[string][]byte{"CN%3Dann%20b": znode(), "parent": nil})); got != "[CN=ann b:8192]" {
		t.Error(got)
	}
}

func FuzzSources(f *testing.F) {
	f.Add([]byte(entry(0, "ann", 4096)))
	f.Add(znode())
	f.Fuzz(func(t *testing.T, data []byte) {
		dumped, _ := FromDump(strings.NewReader(string(data)))
		stored, _ := FromZnodes(map[string][]byte{"ann": data})
		for _, c := range append(dumped, stored...) {
			if err := check(c); err != nil {
				t.Fatal(err)
			}
		}
	})
}
