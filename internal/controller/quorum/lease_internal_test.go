package quorum

import (
	"testing"
	"time"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

// The broker reached the new controller, but got none of its metadata, and went back to the old one.
func TestADeposedControllerGivesNoLeaseOnceItsSuccessorWasFound(t *testing.T) {
	var c Client
	now, old := time.Now(), metadata.Position{ControllerEpoch: 4, Sequence: 9}
	renewed := func(at time.Time, head metadata.Position) bool {
		c.lease.revoke()
		c.lease.renew(at.Add(fastLease), head)
		c.lease.noteApplied(head)
		return c.Leased(at)
	}
	c.lease.noteController(4, now)
	if !renewed(now, old) {
		t.Error("the active controller gave no lease")
	}
	c.lease.noteController(5, now)
	c.lease.noteController(4, now)
	if renewed(now, old) {
		t.Error("the deposed controller gave a lease")
	}
	if !renewed(now, metadata.Position{ControllerEpoch: 5, Sequence: 10}) {
		t.Error("its successor gave none")
	}
	if !renewed(now.Add(distrustFor), old) {
		t.Error("a controller of an earlier epoch is refused for good")
	}
}
