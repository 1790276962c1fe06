package mirror

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// ErrDifferent says that something of the source could not be copied.
var ErrDifferent = errors.New("the copy differs from its source")

// differ warns of something that could not be copied, and returns the sentence.
func (r *run) differ(format string, args ...any) string {
	r.warn(format, args...)
	return fmt.Sprintf(format, args...)
}

// differences lists what the target lacks. A topic that is cut over is the target's
// own, so of it only what this run has seen deleted counts.
func (r *run) differences() []string {
	all := []string{}
	for _, t := range r.where(func(*topic) bool { return true }) {
		if t.state.Guarded() {
			all = append(append(all, t.missingReplicas()), t.uncopied...)
		}
		for _, p := range t.partitions {
			all = append(all, p.skipped, p.revived)
		}
	}
	return slices.DeleteFunc(slices.Concat(all, r.uncopied, r.access.uncopied), func(text string) bool { return text == "" })
}

// missingReplicas says so if the copy has fewer replicas than its source.
func (t *topic) missingReplicas() string {
	have, want := replicationFactor(t.target), replicationFactor(t.source)
	if have == 0 || have >= want {
		return ""
	}
	return fmt.Sprintf("The topic %s has a replication factor of %d on the source, and of %d on the target. With enough brokers there, "+
		"run `tidemark topics --alter --topic %[1]s --replication-factor %[2]d`.", t.name, want, have)
}

func (r *run) checkDifferences() error {
	all := r.differences()
	if len(all) == 0 || r.AcceptDifferences {
		return nil
	}
	return fmt.Errorf("%w. Fix what follows, or pass --accept-differences.\n  %s", ErrDifferent, strings.Join(all, "\n  "))
}
