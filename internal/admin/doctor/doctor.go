// Package doctor says what is unsafe or out of service in a cluster.View, what may
// come of it, and how to fix it. What the view lacks leads to no finding.
package doctor

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
)

// Severity orders findings.
type Severity int

// The severities.
const (
	Note     Severity = iota // worth knowing
	Warning                  // a further failure could lose records or stop writes
	Critical                 // something is out of service, or about to be
)

func (s Severity) String() string { return [...]string{"note", "warning", "critical"}[s] }

// MarshalText implements encoding.TextMarshaler.
func (s Severity) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Severity) UnmarshalText(text []byte) error {
	for *s = Note; *s <= Critical; *s++ {
		if s.String() == string(text) {
			return nil
		}
	}
	return fmt.Errorf("%q is no severity; use note, warning or critical", text)
}

// Finding is one kind of trouble, and all that it affects.
type Finding struct {
	// Check names the kind. Scripts rely on it.
	Check       string   `json:"check"`
	Severity    Severity `json:"severity"`
	Summary     string   `json:"summary"`
	Subjects    []string `json:"subjects"`
	Consequence string   `json:"consequence"`
	Fix         string   `json:"fix"`
	Commands    []string `json:"commands"`
}

// Examine returns the cluster's findings, the most severe first.
func Examine(view *cluster.View) []Finding {
	findings := slices.DeleteFunc(slices.Concat(
		availability(view), durability(view), maintenance(view), outages(view), bucket(view),
	), func(f Finding) bool { return len(f.Subjects) == 0 })
	slices.SortStableFunc(findings, func(a, b Finding) int { return cmp.Compare(b.Severity, a.Severity) })
	return append([]Finding{}, findings...)
}

// add notes a subject, and the command that fixes it.
func (f *Finding) add(subject, command string) {
	f.Subjects = append(f.Subjects, subject)
	if n := len(f.Commands); n == 0 || f.Commands[n-1] != command {
		f.Commands = append(f.Commands, command)
	}
}

const showStatus = "tidemark status"

func setConfig(t *cluster.Topic, setting string) string {
	return fmt.Sprintf("tidemark configs --alter --entity-type topics --entity-name=%s --add-config %s", t.Name, setting)
}

func setFactor(t *cluster.Topic, factor int) string {
	return fmt.Sprintf("tidemark topics --alter --topic=%s --replication-factor %d", t.Name, factor)
}
