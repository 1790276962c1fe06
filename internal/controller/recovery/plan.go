package recovery

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

// No source is sure to be the very last state: a copy lags by one fsync, and an old
// quorum may still be running. So each counter that must never repeat skips ahead.
const (
	controllerEpochGap = 10_000
	sequenceGap        = 1 << 30
	leaderEpochGap     = 1_000
	producerIDGap      = 1 << 30
)

// Kind is who holds a Source.
type Kind string

// The kinds of source.
const (
	Broker     Kind = "broker"
	Controller Kind = "controller"
	ZooKeeper  Kind = "ZooKeeper"
)

// Source is metadata that has survived.
type Source struct {
	Kind Kind
	Node int32
	// Image is empty if the node has none.
	Image *metadata.Image
}

func (s Source) String() string {
	if s.Kind == ZooKeeper {
		return string(s.Kind)
	}
	return fmt.Sprint(s.Kind, " ", s.Node)
}

// Plan is new metadata, and how it came about.
type Plan struct {
	// Base is the source that the new metadata goes on from.
	Base Source
	// Image is the new metadata. Its position is above that of every source.
	Image *metadata.Image
	// Regained names the topics that no controller has, nor ZooKeeper.
	Regained []string
	// Diverged lists the brokers that have acted on another history than Base's.
	Diverged []int32
	// Displaced names their topics whose name another has in Base.
	Displaced []string
}

// NewPlan makes new metadata from the sources.
func NewPlan(sources []Source) (*Plan, error) {
	sources = slices.DeleteFunc(slices.Clone(sources), func(s Source) bool { return s.Image.Level() == 0 })
	if len(sources) == 0 {
		return nil, errors.New("no metadata was found: name running brokers with --brokers, or a broker's " + CopyFile + " with --copy")
	}
	p := &Plan{Base: best(sources)}
	p.Image = p.Base.Image
	for _, s := range sources {
		if s.Image.ClusterID != p.Image.ClusterID {
			return nil, fmt.Errorf("%v belongs to cluster %s, but %v to cluster %s: stop the node that is wrong, and if it is a controller, move its metadata log away",
				s, s.Image.ClusterID, p.Base, p.Image.ClusterID)
		}
		if s.Kind == Broker && !p.Base.includes(s) {
			p.Diverged = append(p.Diverged, s.Node)
			p.merge(s.Image)
		}
	}
	p.advanceCounters(sources)
	for t := range p.Image.Topics() {
		if !slices.ContainsFunc(sources, func(s Source) bool { return s.Kind != Broker && s.Image.TopicByID(t.ID) != nil }) {
			p.Regained = append(p.Regained, t.Name)
		}
	}
	return p, nil
}

func (s Source) includes(other Source) bool {
	return s.Image.RelationTo(other.Image.Version()) == metadata.Includes
}

// Serves reports whether every broker among the sources would accept this one's metadata.
func (s Source) Serves(sources []Source) bool {
	return s.Image.Level() > 0 && !slices.ContainsFunc(sources, func(b Source) bool {
		foreign := b.Image.ClusterID != "" && b.Image.ClusterID != s.Image.ClusterID
		return b.Kind == Broker && (foreign || s.Image.RelationTo(b.Image.Version()) == metadata.Lacks)
	})
}

// best returns the latest state of the history that most brokers have acted on,
// since that is the one that their logs follow.
func best(sources []Source) Source {
	support := func(s Source) (brokers int) {
		// The znodes may have been read in mid-change. And before level 2 a restored
		// controller can pass for a later one.
		if s.Kind == ZooKeeper || s.Kind == Controller && s.Image.Level() < metadata.Level2 {
			return 0
		}
		for _, b := range sources {
			if b.Kind == Broker && s.includes(b) {
				brokers++
			}
		}
		return brokers
	}
	return slices.MaxFunc(sources, func(a, b Source) int {
		return cmp.Or(cmp.Compare(support(a), support(b)), a.Image.Position.Compare(b.Image.Position))
	})
}

// merge adds the brokers, topics and partitions that only another history has.
func (p *Plan) merge(other *metadata.Image) {
	var records []metadata.Record
	for b := range other.Brokers() {
		if p.Image.Broker(b.ID) == nil {
			records = append(records, &metadata.BrokerRecord{Broker: *b})
		}
	}
	for t := range other.Topics() {
		own := p.Image.TopicByID(t.ID)
		switch {
		case own != nil:
		case p.Image.WasDeleted(t.ID) || slices.Contains(p.Displaced, t.Name):
			continue
		case p.Image.Topic(t.Name) != nil:
			p.Displaced = append(p.Displaced, t.Name)
			continue
		default:
			records = append(records, &metadata.TopicRecord{Name: t.Name, ID: t.ID},
				&metadata.ConfigRecord{Resource: metadata.TopicResource(t.Name), Config: t.Config})
		}
		for index, state := range t.Partitions() {
			if own.Partition(index) == nil {
				records = append(records, &metadata.PartitionRecord{PartitionID: metadata.PartitionID{TopicID: t.ID, Index: index}, Partition: *state})
			}
		}
	}
	p.Image, _ = p.Image.Apply(records)
}

// advanceCounters takes the position, the producer ids and the epochs beyond those of every source.
func (p *Plan) advanceCounters(sources []Source) {
	var at metadata.Position
	ids := &metadata.ProducerIDsRecord{}
	for _, s := range sources {
		at.ControllerEpoch = max(at.ControllerEpoch, s.Image.Position.ControllerEpoch+controllerEpochGap)
		at.Sequence = max(at.Sequence, s.Image.Position.Sequence+sequenceGap)
		ids.Next = max(ids.Next, s.Image.NextProducerID+producerIDGap)
		for b := range s.Image.Brokers() { // With Raft, broker epochs are sequence numbers.
			at.Sequence = max(at.Sequence, b.Epoch+sequenceGap)
		}
	}
	records := []metadata.Record{ids}
	for t := range p.Image.Topics() {
		for index := range t.Partitions() {
			records = append(records, p.partition(metadata.PartitionID{TopicID: t.ID, Index: index}, sources))
		}
	}
	if p.Image.Level() >= metadata.Level2 {
		term := p.Image.NextTerm([16]byte{})
		_, _ = rand.Read(term.ID[:]) // Never fails.
		term.RecoveryEpoch = at.ControllerEpoch
		records = append(records, term)
	}
	image, _ := p.Image.Apply(records)
	p.Image = image.At(at, metadata.NoBroker)
}

// partition keeps a partition's leader and ISR. The controller then treats brokers
// that have died or crashed since as it would after any outage.
func (p *Plan) partition(id metadata.PartitionID, sources []Source) metadata.Record {
	state := *p.Image.Partition(id)
	for _, s := range sources {
		if other := s.Image.Partition(id); other != nil {
			state.LeaderEpoch = max(state.LeaderEpoch, other.LeaderEpoch+leaderEpochGap)
			state.PartitionEpoch = max(state.PartitionEpoch, other.PartitionEpoch+1)
		}
	}
	// A log of another history may hold other records under the same leader epoch.
	// It counts only where no other is known to be complete.
	following := func(ids []int32) []int32 {
		return slices.DeleteFunc(slices.Clone(ids), func(id int32) bool { return slices.Contains(p.Diverged, id) })
	}
	isr, elr, lastKnown := following(state.ISR), following(state.ELR), following(state.LastKnownELR)
	if p.Base.Image.Partition(id) != nil && len(isr)+len(elr)+len(lastKnown) > 0 {
		state.Missing = slices.DeleteFunc(slices.Clone(state.Missing), func(l metadata.MissingLog) bool { return slices.Contains(p.Diverged, l.Broker) })
		if state.ISR, state.ELR, state.LastKnownELR = isr, elr, lastKnown; !slices.Contains(isr, state.Leader) {
			state.Leader = metadata.NoBroker
		}
	}
	return &metadata.PartitionRecord{PartitionID: id, Partition: state}
}
