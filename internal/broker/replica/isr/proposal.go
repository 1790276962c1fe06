package isr

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Proposal asks the controller for a new ISR. It also tells the controller
// that the leader is not, or no longer, recovering. It is read-only.
type Proposal struct {
	// PartitionEpoch is the version of the partition that it would replace.
	PartitionEpoch int32
	ISR            []Member
	// Changes explains it, for the operator.
	Changes []Change
}

// Member is a replica in a proposed ISR.
type Member struct {
	ID int32
	// BrokerEpoch is that of the joiner's fetch, so that a late proposal cannot
	// admit a broker that has since restarted empty (KIP-903). It is -1 for
	// a member that is only staying.
	BrokerEpoch int64
}

// Change is one replica's joining or leaving.
type Change struct {
	ID     int32
	Joins  bool
	Reason string
}

// propose makes a new pending proposal: the ISR without the replicas in changes.
func (l *Leader) propose(changes []Change) *Proposal {
	p := &Proposal{PartitionEpoch: l.assignment.PartitionEpoch, Changes: changes}
	for _, id := range l.assignment.ISR {
		if !slices.ContainsFunc(changes, func(c Change) bool { return c.ID == id }) {
			p.ISR = append(p.ISR, Member{ID: id, BrokerEpoch: -1})
		}
	}
	l.pending = p
	return p
}

// Pending returns the proposal that metadata has not settled yet, or nil.
func (l *Leader) Pending() *Proposal { return l.pending }

// Answered takes in the controller's error code for a proposal, and returns
// what to send after a pause: the same again, another, or nil.
//
// No answer changes the ISR, not even success. Only metadata does, through
// Update, so a lost or late answer cannot mislead the leader.
func (l *Leader) Answered(p *Proposal, code int16) *Proposal {
	if p != l.pending {
		return nil
	}
	switch code {
	case 0, kerr.FencedLeaderEpoch.Code, kerr.InvalidUpdateVersion.Code, kerr.InvalidRequest.Code,
		kerr.NewLeaderElected.Code, kerr.UnknownTopicID.Code, kerr.UnknownTopicOrPartition.Code:
		return nil // Newer metadata is on its way.
	case kerr.IneligibleReplica.Code, kerr.OperationNotAttempted.Code:
		// This copy was refused, but one sent earlier may yet arrive and be
		// accepted. Proposing the ISR as it stands raises the partition epoch,
		// which voids every copy; until then the joiner still counts.
		return l.propose(nil)
	default:
		return p
	}
}
