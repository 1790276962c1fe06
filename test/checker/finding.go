package checker

import "fmt"

// Kind classifies a broken promise.
type Kind string

// The kinds of finding.
const (
	Lost        Kind = "lost"         // An acknowledged record is gone.
	Duplicate   Kind = "duplicate"    // An idempotent producer's record is stored twice.
	Reordered   Kind = "reordered"    // Its records are stored out of order.
	Conflict    Kind = "conflict"     // One offset has held two records.
	Withdrawn   Kind = "withdrawn"    // A record that was read is gone.
	Skipped     Kind = "skipped"      // A consumer was not given a record.
	Phantom     Kind = "phantom"      // A record appeared that was never sent, or was refused.
	Revived     Kind = "revived"      // A deleted key came back.
	WentBack    Kind = "went-back"    // A group's offset, or a log's end, fell.
	Diverged    Kind = "diverged"     // Copies differ.
	Stuck       Kind = "stuck"        // The cluster did not recover once faults stopped.
	AbortedRead Kind = "aborted-read" // A committed read showed an aborted record.
	Torn        Kind = "torn"         // Only part of a transaction is visible.
	LostCommit  Kind = "lost-commit"  // A committed transaction is not visible.
	Unbalanced  Kind = "unbalanced"   // The visible transfers do not add up to zero.
	Unprocessed Kind = "unprocessed"  // A share group lost a record: nobody accepted it, and it has no dead letter.
	Redelivered Kind = "redelivered"  // A record was delivered after its acceptance was answered.
	HeldTwice   Kind = "held-twice"   // Two members of a share group held one record.
)

// maxPerKind keeps one fault from burying the others.
const maxPerKind = 5

// Finding is one broken promise.
type Finding struct {
	Kind    Kind
	Message string
}

func (f Finding) String() string { return string(f.Kind) + ": " + f.Message }

func (h *History) report(kind Kind, format string, args ...any) {
	seen := 0
	for _, f := range h.findings {
		if f.Kind == kind {
			seen++
		}
	}
	if seen < maxPerKind {
		h.findings = append(h.findings, Finding{kind, fmt.Sprintf(format, args...)})
	}
}
