// Package isr decides, for one partition during one leader epoch, which records
// are committed and which replicas are in sync.
//
// It is a pure state machine, with no clock, goroutine, socket, file or lock.
// The caller reports what happened (Appended, Stored, Acked, Update, Answered,
// StartCheck, AckedCheck), then calls Step, or now and then Tick, and carries out what
// they return.
//
// All of it serves one invariant: every replica that the controller might elect
// holds every record below the high watermark. The controller owns the ISR, so
// the leader can only propose a change, and cannot know at once whether it took
// effect. Until metadata says, it waits for the members of both versions: the
// maximal ISR (KIP-497).
//
// Offsets are exclusive: a log that ends at 3 holds records 0, 1 and 2.
package isr

import (
	"fmt"
	"slices"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/invariants"
)

// Unknown is the position of a follower that has not reported in this epoch.
const Unknown int64 = -1

// Assignment is the controller's committed view of the partition.
type Assignment struct {
	Replicas, ISR  []int32
	PartitionEpoch int32
	MinISR         int
	// Offline replicas have lost their log directory, and may not join.
	Offline []int32
	// Recovering is set after an unclean election, until the leader clears it.
	Recovering bool
}

// Brokers is the controller's committed view of the brokers.
type Brokers interface {
	// Active returns the broker's epoch, and whether the broker is registered,
	// unfenced and not shutting down.
	Active(id int32) (epoch int64, active bool)
}

// Limits are the leader's timeouts.
type Limits struct {
	// Lag is how long any follower may stay behind.
	Lag time.Duration
	// Stall is how long a follower may hold up commits if it can be spared.
	Stall time.Duration
	// Isolation is how long all followers may be silent before the leader takes
	// the fault for its own.
	Isolation time.Duration
}

// Env is what a decision needs to know of the world.
type Env struct {
	Now     time.Time
	Brokers Brokers
	Limits  Limits
}

// Leader is the state of a partition's leader in one epoch.
type Leader struct {
	self       int32
	assignment Assignment
	followers  []Follower

	epochStart    int64 // where the log ended at the election
	end           int64
	stored        int64 // how much of its own log the leader vouches for
	highWatermark int64

	check, confirmed int64 // the latest leadership check, and the latest that succeeded

	pending *Proposal // sent, and not yet settled by metadata
	joiner  int32     // the replica that the pending proposal may have added
}

const noJoiner int32 = -1

// Log is the leader's own log at its election.
type Log struct {
	End, Stored, HighWatermark int64
}

// New starts an epoch. Nothing is assumed of the followers' logs, and each gets
// a fresh allowance of time.
func New(self int32, a Assignment, log Log, now time.Time) *Leader {
	l := &Leader{
		self:          self,
		epochStart:    log.End,
		end:           log.End,
		stored:        log.Stored,
		highWatermark: log.HighWatermark,
		joiner:        noJoiner,
	}
	l.assign(a, now)
	return l
}

// Succeed takes over what is still in flight from a Leader of the same epoch, which resigned
// to repair its log. The controller may yet accept that one's proposal, so the joiner
// must count, and followers may yet answer its checks, whose numbers must not be reused.
// It returns the proposal, which is to be sent again, or nil.
func (l *Leader) Succeed(resigned *Leader) *Proposal {
	l.check, l.confirmed = resigned.check, resigned.check
	if resigned.assignment.PartitionEpoch == l.assignment.PartitionEpoch {
		l.pending, l.joiner = resigned.pending, resigned.joiner
	}
	return l.pending
}

// Update takes in metadata of the same leader epoch. A higher partition epoch
// settles the pending proposal: the controller has either made that change, or
// will now refuse it as stale.
func (l *Leader) Update(a Assignment, now time.Time) {
	if a.PartitionEpoch < l.assignment.PartitionEpoch {
		return
	}
	if a.PartitionEpoch > l.assignment.PartitionEpoch {
		l.pending, l.joiner = nil, noJoiner
	}
	l.assign(a, now)
}

func (l *Leader) assign(a Assignment, now time.Time) {
	followers := make([]Follower, 0, max(len(a.Replicas)-1, 0))
	for _, id := range a.Replicas {
		if id == l.self {
			continue
		}
		inSync := slices.Contains(a.ISR, id)
		f := newFollower(id, inSync, now)
		if known := l.follower(id); known != nil {
			f = *known
		}
		if f.InSync != inSync {
			f.InSync, f.Since = inSync, now
		}
		followers = append(followers, f)
	}
	l.assignment, l.followers = a, followers
}

// Appended notes that the leader's log now ends at end.
func (l *Leader) Appended(end int64, now time.Time) {
	if end <= l.end {
		return
	}
	l.startClocks(end, now)
	l.end = end
}

// startClocks starts the followers' clocks for a new record or leadership check. Nobody is
// late for one that did not exist, however long the partition was idle.
func (l *Leader) startClocks(end int64, now time.Time) {
	for i := range l.followers {
		f := &l.followers[i]
		if !l.behind(f) {
			f.CaughtUp, f.target, f.targetTime = now, end, now
		}
		if !l.behind(f) || f.InSync && !l.commitPending() {
			f.progressed = now
		}
	}
}

// behind reports whether the follower owes a record, or its answer to a leadership check.
func (l *Leader) behind(f *Follower) bool { return f.End < l.end || l.owesCheck(f) }

// commitPending reports whether a record or a leadership check is waiting.
func (l *Leader) commitPending() bool { return l.highWatermark < l.end || l.confirmed < l.check }

// Stored notes that the leader's own copy counts up to offset: the log's end,
// or the flushed offset where the topic demands a flush.
func (l *Leader) Stored(offset int64) {
	l.stored = max(l.stored, min(offset, l.end))
}

// Step raises the high watermark as far as is safe, and returns a proposal for
// the controller if a follower has earned its place. Call it after every input.
func (l *Leader) Step(env Env) *Proposal {
	proposal := l.maybeExpand(env)
	l.advanceHighWatermark(env)
	if invariants.Enabled() && (max(l.highWatermark, l.stored) > l.end || l.confirmed > l.check || l.joiner != noJoiner && l.pending == nil) {
		panic(fmt.Sprintf("inconsistent leader: %+v", *l))
	}
	return proposal
}

// End returns the end of the leader's log.
func (l *Leader) End() int64 { return l.end }

// StoredEnd returns the offset up to which the leader's own copy counts.
func (l *Leader) StoredEnd() int64 { return l.stored }

// Established reports whether the high watermark has reached the start of this
// epoch. Until then it may be lower than one that the last leader showed.
func (l *Leader) Established() bool { return l.highWatermark >= l.epochStart }

// Assignment returns the metadata in force. Its slices are read-only.
func (l *Leader) Assignment() Assignment { return l.assignment }

// Writable reports whether enough replicas are in sync for acks=all. A removal
// that is only proposed counts already: the controller may be gone too, and a
// quick refusal serves a producer better than a timeout.
func (l *Leader) Writable() bool {
	inSync := len(l.assignment.ISR)
	if l.pending != nil {
		inSync = min(inSync, len(l.pending.ISR))
	}
	return inSync >= l.assignment.MinISR
}

// Idle reports whether the passing of time alone can change nothing, so that
// Tick need not be called until the next input.
func (l *Leader) Idle() bool {
	for i := range l.followers {
		f := &l.followers[i]
		if l.inMaximalISR(f) && l.behind(f) || !l.inMaximalISR(f) && f.Connected {
			return false
		}
	}
	return !l.assignment.Recovering
}
