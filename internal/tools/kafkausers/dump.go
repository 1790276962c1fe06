// Package kafkausers reads SCRAM credentials from where Apache Kafka stores them, since
// its API gives none out. It holds no state, and its errors never hold a key.
package kafkausers

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

// maxLine is far above the largest record that Kafka's controller writes.
const maxLine = 64 << 20

var (
	snapshotLine = regexp.MustCompile(`^Snapshot end offset: (\d{1,18})`)
	batchLine    = regexp.MustCompile(`^baseOffset: (\d{1,18}) lastOffset: (\d{1,18})`)
	scramLine    = regexp.MustCompile(`^\|\s+offset: (\d{1,18}) [^{]*(\{"type":"(REMOVE_)?USER_SCRAM_CREDENTIAL_RECORD".*)`)
)

// change is a record that sets or removes a credential.
type change struct {
	metadata.Credential
	removed  bool
	snapshot int64 // the end offset of the snapshot that holds it, or inLog
	offset   int64
}

const inLog = -1

// dump gathers what matters of files that may come in any order.
type dump struct {
	file    int64 // as change.snapshot, for the file being read
	newest  int64 // snapshot, or inLog
	spans   [][2]int64
	changes []change
}

// FromDump returns the credentials, in order, that stand at the end of the output of
// `kafka-dump-log --cluster-metadata-decoder`. It refuses a dump with a gap, in which a
// user may have been deleted.
func FromDump(r io.Reader) ([]metadata.Credential, error) {
	d := dump{file: inLog, newest: inLog}
	lines := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(unicode.UTF8.NewDecoder())))
	lines.Buffer(nil, maxLine)
	for n := 1; lines.Scan(); n++ {
		if err := d.read(bytes.Trim(lines.Bytes(), " \t\r\uFEFF")); err != nil {
			return nil, fmt.Errorf("line %d: %w", n, err)
		}
	}
	if err := cmp.Or(lines.Err(), d.checkComplete()); err != nil {
		return nil, err
	}
	if len(d.changes) == 0 {
		return nil, errors.New("it holds no SCRAM record: give the output of kafka-dump-log with --cluster-metadata-decoder")
	}
	return d.replay(), nil
}

func number(digits []byte) int64 {
	n, _ := strconv.ParseInt(string(digits), 10, 64) // A pattern has bounded it.
	return n
}

func (d *dump) read(line []byte) error {
	if bytes.HasPrefix(line, []byte("Dumping ")) {
		d.file = inLog
	} else if bytes.HasPrefix(line, []byte("KRaft bootstrap snapshot")) {
		d.file = 0 // The log repeats it.
	} else if m := snapshotLine.FindSubmatch(line); m != nil {
		d.file = number(m[1])
		d.newest = max(d.newest, d.file)
	} else if m := batchLine.FindSubmatch(line); m != nil && d.file == inLog {
		d.addSpan(number(m[1]), number(m[2])+1)
	} else if bytes.Contains(line, []byte("USER_SCRAM_CREDENTIAL_RECORD")) {
		return d.readRecord(line)
	}
	return nil
}

func (d *dump) addSpan(start, end int64) {
	if last := len(d.spans) - 1; last >= 0 && d.spans[last][1] == start {
		d.spans[last][1] = end
	} else {
		d.spans = append(d.spans, [2]int64{start, end})
	}
}

func (d *dump) readRecord(line []byte) error {
	m := scramLine.FindSubmatch(line)
	if m == nil {
		if bytes.Contains(line, []byte(`{"type":"`)) && !bytes.Contains(line, []byte(`USER_SCRAM_CREDENTIAL_RECORD","version"`)) {
			return nil // Another kind of record, such as that of a topic with this name.
		}
		return errors.New("this SCRAM record is not as kafka-dump-log wrote it: do not wrap or edit its lines")
	}
	var record struct {
		Data struct {
			Name                       string
			Mechanism                  int8
			Iterations                 int32
			Salt, StoredKey, ServerKey []byte
		}
	}
	if json.Unmarshal(m[2], &record) != nil {
		return errors.New("this SCRAM record is cut short, or its keys are not in Base64")
	}
	v := record.Data
	c := change{removed: len(m[3]) > 0, snapshot: d.file, offset: number(m[1]), Credential: metadata.Credential{
		User: v.Name, Mechanism: v.Mechanism, Iterations: v.Iterations, Salt: v.Salt, StoredKey: v.StoredKey, ServerKey: v.ServerKey,
	}}
	if d.changes = append(d.changes, c); c.removed {
		return nil
	}
	return check(c.Credential)
}

func check(c metadata.Credential) error {
	if size := metadata.ScramKeySize(c.Mechanism); c.User == "" || len(c.Salt) == 0 || size == 0 || len(c.StoredKey) != size || len(c.ServerKey) != size {
		return fmt.Errorf("the credential of %q lacks its name, mechanism, salt or keys", c.User)
	}
	return nil
}

func (d *dump) checkComplete() error {
	slices.SortFunc(d.spans, func(a, b [2]int64) int { return cmp.Compare(a[0], b[0]) })
	next := max(d.newest, 0)
	for _, span := range d.spans {
		if span[0] > next {
			return fmt.Errorf("it lacks the offsets %d to %d: dump the newest .checkpoint file and every .log file", next, span[0]-1)
		}
		next = max(next, span[1])
	}
	return nil
}

// replay starts from the newest snapshot, and applies the log after it.
func (d *dump) replay() []metadata.Credential {
	changes := slices.DeleteFunc(d.changes, func(c change) bool {
		return c.snapshot == inLog && c.offset < d.newest || c.snapshot != inLog && c.snapshot < d.newest
	})
	slices.SortStableFunc(changes, func(a, b change) int {
		return cmp.Or(cmp.Compare(b.snapshot, a.snapshot), cmp.Compare(a.offset, b.offset))
	})
	standing := map[string]metadata.Credential{}
	for _, c := range changes {
		if key := fmt.Sprint(c.Mechanism, " ", c.User); c.removed {
			delete(standing, key)
		} else {
			standing[key] = c.Credential
		}
	}
	return sorted(slices.Collect(maps.Values(standing)))
}

func sorted(all []metadata.Credential) []metadata.Credential {
	slices.SortFunc(all, func(a, b metadata.Credential) int {
		return cmp.Or(cmp.Compare(a.User, b.User), cmp.Compare(a.Mechanism, b.Mechanism))
	})
	return all
}
