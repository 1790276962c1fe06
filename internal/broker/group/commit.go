package group

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/broker/coordinator"
)

// maxCommitBytes bounds the one batch that a commit becomes.
const maxCommitBytes = 16 << 20

// Commit is an OffsetCommit or a TxnOffsetCommit, for partitions that exist.
type Commit struct {
	Group      string
	MemberID   string
	InstanceID *string
	Epoch      int32         // the generation or member epoch; negative from outside the group
	Retention  time.Duration // zero for the broker's
	Offsets    []Offset

	// KnowsEpochs says that the request's version has the consumer protocol's errors.
	KnowsEpochs bool
}

// Offset is one partition of a Commit.
type Offset struct {
	Topic       string
	TopicID     [16]byte
	Partition   int32
	Offset      int64
	LeaderEpoch int32
	Metadata    string

	// Err is set if this partition alone is refused.
	Err error
}

// proposeCommit returns the records of a commit. The offsets change only once
// those are in the log and come back through Apply.
func (m *machine) proposeCommit(c *Commit, transactional bool) ([]coordinator.Record, error) {
	if err := m.checkCommit(c, transactional); err != nil {
		return nil, err
	}
	records, size := make([]coordinator.Record, 0, len(c.Offsets)), 0
	for i := range c.Offsets {
		o := &c.Offsets[i]
		if len(o.Metadata) > min(m.config.MetadataMaxBytes, maxNameBytes) {
			o.Err = kerr.OffsetMetadataTooLarge
			continue
		}
		r := coordinator.Record{Key: offsetKey(c.Group, o.Topic, o.Partition), Value: encodeOffset(o, m.now, c.Retention)}
		if size += len(r.Key) + len(r.Value); size > maxCommitBytes {
			return nil, kerr.InvalidCommitOffsetSize
		}
		records = append(records, r)
	}
	return records, nil
}

func (m *machine) checkCommit(c *Commit, transactional bool) error {
	g := m.groups[c.Group]
	anonymous := c.Epoch < 0 && c.MemberID == "" && c.InstanceID == nil
	switch {
	case g == nil && c.Epoch < 0:
		return m.mayCreate(c.Group)
	case g == nil && c.KnowsEpochs:
		return groupNotFound(c.Group)
	case g == nil:
		return kerr.IllegalGeneration
	case g.is(typeShare):
	case c.Epoch < 0 && g.kind.empty(), anonymous && transactional:
		return nil // old producers do not say which member they work for
	}
	return g.kind.checkCommit(c, transactional)
}

func (c *classicGroup) checkCommit(commit *Commit, transactional bool) error {
	mem, err := c.current(commit.MemberID, commit.InstanceID, commit.Epoch)
	if err != nil || transactional {
		return err
	}
	if c.state == stateCompleting {
		return kerr.RebalanceInProgress
	}
	c.renewSession(mem)
	return nil
}

func (c *consumerGroup) checkCommit(commit *Commit, transactional bool) error {
	mem, err := c.members.find(commit.MemberID, nil)
	switch {
	case err != nil:
		return err
	case !commit.KnowsEpochs && !transactional && !mem.usesClassicProtocol():
		return kerr.UnsupportedVersion
	case commit.Epoch == mem.epoch || commit.Epoch < mem.epoch && commit.allHeldSinceEpoch(mem.heldSince):
		return nil
	case !commit.KnowsEpochs:
		return kerr.IllegalGeneration
	}
	return mem.staleEpoch()
}

// allHeldSinceEpoch reports that nobody else can have had the partitions since the
// commit's epoch, so a commit that crossed a heartbeat need not fail.
func (c *Commit) allHeldSinceEpoch(heldSince func(*Offset) (epoch int32, held bool)) bool {
	for i := range c.Offsets {
		if since, held := heldSince(&c.Offsets[i]); !held || since > c.Epoch {
			return false
		}
	}
	return true
}

func (mem *consumerMember) heldSince(o *Offset) (int32, bool) {
	p := partition{o.TopicID, o.Partition}
	since, held := mem.assigned[p]
	if !held {
		since, held = mem.revoking[p]
	}
	return since, held
}

func (mem *consumerMember) staleEpoch() error {
	if mem.usesClassicProtocol() {
		return kerr.IllegalGeneration
	}
	return kerr.StaleMemberEpoch
}
