package isr

import (
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// joinWindow is how far behind an outsider may be for the high watermark to
// wait for it. It bounds the pause that a returning replica causes producers.
const joinWindow = 100 * time.Millisecond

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
	// BrokerEpoch names the life in which a joiner showed its log, so that a
	// late proposal cannot admit a broker that has since restarted empty. It is
	// -1 for a member that is only staying.
	BrokerEpoch int64
}

// Change is one replica's joining or leaving.
type Change struct {
	ID     int32
	Joins  bool
	Reason string
}

// propose makes the ISR without the leavers the one pending proposal.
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

func (l *Leader) expand(env Env) *Proposal {
	if l.pending != nil {
		return nil
	}
	if l.assignment.Recovering {
		return l.propose(nil)
	}
	for i := range l.followers {
		f := &l.followers[i]
		// A new leader's high watermark may trail what its predecessor
		// committed, but all of that lies below the start of the epoch.
		if f.InSync || f.End < max(l.highWatermark, l.epochStart) || !l.candidate(f, env) {
			continue
		}
		// Where the high watermark stands still, reaching it is no sign of life.
		if f.End < l.end && env.Now.Sub(f.CaughtUp) > min(env.Limits.Stall, env.Limits.Lag) {
			continue
		}
		p := l.propose([]Change{{ID: f.ID, Joins: true, Reason: fmt.Sprintf("it caught up at offset %d", f.End)}})
		p.ISR = append(p.ISR, Member{ID: f.ID, BrokerEpoch: f.brokerEpoch})
		l.joiner = f.ID
		return p
	}
	return nil
}

// candidate reports whether an outsider may join once its log is long enough.
func (l *Leader) candidate(f *Follower, env Env) bool {
	if !f.Connected || env.Now.Before(f.barred) || slices.Contains(l.assignment.Offline, f.ID) {
		return false
	}
	epoch, active := env.Brokers.Active(f.ID)
	return active && epoch == f.brokerEpoch
}

// closingIn reports whether the high watermark should wait for an outsider.
// Under steady load, even a fast one might otherwise never reach it.
func (l *Leader) closingIn(f *Follower, env Env) bool {
	return env.Now.Sub(f.CaughtUp) <= joinWindow && l.candidate(f, env)
}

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
