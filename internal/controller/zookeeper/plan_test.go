package zookeeper

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/go-zookeeper/zk"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

// tree applies ops by ZooKeeper's rules.
type tree map[string]*entry

type entry struct {
	stat     zk.Stat
	data     []byte
	children map[string]bool
}

func newTree() tree {
	t := tree{"/": {children: map[string]bool{}}}
	for _, o := range foundingOps("test", metadata.Level1) {
		_ = t.do(o)
	}
	return t
}

func (t tree) do(o op) error {
	e, parent := t[o.path], t[path.Dir(o.path)]
	switch {
	case o.verb == create && e == nil && parent != nil:
		t[o.path], parent.children[path.Base(o.path)] = &entry{data: o.data, children: map[string]bool{}}, true
		parent.stat.Cversion++
	case o.verb == create || e == nil || o.version != anyVersion && o.version != e.stat.Version || o.verb == remove && len(e.children) > 0:
		return fmt.Errorf("ZooKeeper would refuse verb %d on %s at version %d", o.verb, o.path, o.version)
	case o.verb == set:
		e.data = o.data
		e.stat.Version++
	case o.verb == remove:
		delete(t, o.path)
		delete(parent.children, path.Base(o.path))
	}
	return nil
}

func (t tree) get(_ context.Context, path string) (znode, error) {
	if e := t[path]; e != nil {
		return znode{&e.stat, e.data}, nil
	}
	return znode{}, nil
}

func (t tree) children(_ context.Context, path string) ([]string, error) {
	if e := t[path]; e != nil {
		return slices.Sorted(maps.Keys(e.children)), nil
	}
	return nil, nil
}

func (tree) annotate(path string, err error) error { return new(session).annotate(path, err) }

func (t tree) load() (*metadata.Image, *loader, error) {
	l := &loader{source: t, logger: slog.New(slog.DiscardHandler), validate: func(metadata.Resource, map[string]string) error { return nil }}
	image, err := l.load(context.Background(), "test")
	return image, l, err
}

func same(a, b *metadata.Image) bool {
	return bytes.Equal(a.EncodeSnapshot(), b.EncodeSnapshot())
}

// history commits decisions to a tree.
type history struct {
	testing.TB
	tree    tree
	planner planner
	image   *metadata.Image
}

func newHistory(tb testing.TB) *history {
	image, _ := metadata.Empty().Apply([]metadata.Record{&metadata.ClusterRecord{ID: "test"}})
	return &history{tb, newTree(), planner{epoch: 1, present: map[string]bool{}}, image}
}

// commit checks that a controller that took over after any multi would read some
// prefix of the decisions, and after the last all of them. It counts the multis.
func (h *history) commit(decisions ...[]metadata.Record) int {
	h.Helper()
	multis, next, err := h.planner.plan(h.image, slices.Concat(decisions...))
	if err != nil {
		h.Fatal(err)
	}
	for i, multi := range multis {
		if size := h.planner.size(multi...); size > maxMulti {
			h.Fatalf("a multi of %d bytes", size)
		}
		for _, o := range multi {
			if err := h.tree.do(o); err != nil {
				h.Fatal(err)
			}
		}
		found, l, err := h.tree.load()
		if err != nil {
			h.Fatal(err)
		}
		for ; !same(found, h.image); decisions = decisions[1:] {
			if len(decisions) == 0 {
				h.Fatalf("after multi %d of %d the znodes hold no prefix of the decisions", i+1, len(multis))
			}
			h.image, _ = h.image.Apply(decisions[0])
		}
		if i == len(multis)-1 && (!same(found, next) || len(l.leftovers) > 0 || !maps.Equal(l.present, h.planner.present)) {
			h.Fatalf("the commit is incomplete, and leaves %v", l.leftovers)
		}
	}
	h.image = next
	return len(multis)
}

func partitions(id [16]byte, from, to int32) (records []metadata.Record) {
	for index := from; index < to; index++ {
		records = append(records, &metadata.PartitionRecord{
			PartitionID: metadata.PartitionID{TopicID: id, Index: index},
			Partition:   metadata.Partition{Replicas: []int32{1, 2, 3}, ISR: []int32{1, 2}, Leader: 1, LossEpoch: -1},
		})
	}
	return records
}

func newTopic(name string, id [16]byte, count int32, settings map[string]string) []metadata.Record {
	return append([]metadata.Record{
		&metadata.TopicRecord{Name: name, ID: id}, &metadata.ConfigRecord{Resource: metadata.TopicResource(name), Config: settings},
	}, partitions(id, 0, count)...)
}

func randomDecision(r *rand.Rand, image *metadata.Image) []metadata.Record {
	name, odd, ends := fmt.Sprint("t", r.IntN(3)), []string{"a/b", "..", "\xff\x00", ""}[r.IntN(4)], r.IntN(2) == 0
	settings := []map[string]string{nil, {metadata.MinISRKey: "2"}, {"k": `<"é>`}}[r.IntN(3)]
	t := image.Topic(name)
	switch kind := r.IntN(12); {
	case kind > 8:
		cluster := settings
		if image.Level() < metadata.Level2 { // No controller drops the min ISR at level 1.
			cluster = map[string]string{metadata.MinISRKey: fmt.Sprint(1 + r.IntN(2))}
		}
		limits := []map[string]float64{nil, {"rate": 1.5}}[r.IntN(2)]
		return []metadata.Record{[]metadata.Record{
			&metadata.BrokerRecord{Broker: metadata.Broker{Registration: metadata.Registration{ID: r.Int32N(2), Rack: odd}, Fenced: ends}},
			&metadata.RemoveBrokerRecord{ID: r.Int32N(2)},
			&metadata.FeatureRecord{Name: name, Level: int16(1 + r.IntN(2)), Epoch: image.FeaturesEpoch + 1},
			&metadata.ProducerIDsRecord{Next: image.NextProducerID + 1000},
			&metadata.ACLRecord{ACL: metadata.ACL{ResourceName: odd}, Removed: ends},
			&metadata.CredentialRecord{Credential: metadata.Credential{User: odd, Iterations: r.Int32()}, Removed: ends},
			&metadata.QuotaRecord{Entity: metadata.QuotaEntity{User: metadata.QuotaName{Set: true, Name: odd}}, Limits: limits},
			&metadata.ConfigRecord{Resource: metadata.ClusterResource(), Config: cluster},
			&metadata.ConfigRecord{Resource: metadata.BrokerResource(r.Int32N(2)), Config: settings},
			&metadata.ConfigRecord{Resource: metadata.Resource{Type: kmsg.ConfigResourceTypeGroupConfig, Name: odd}, Config: settings},
		}[r.IntN(10)]}
	case t == nil:
		return newTopic(name, [16]byte([]byte(fmt.Sprintf("%016x", r.Uint64()))), 1+r.Int32N(3), settings)
	case kind < 2:
		return []metadata.Record{&metadata.RemoveTopicRecord{ID: t.ID}}
	case kind == 2:
		return partitions(t.ID, t.NumPartitions(), t.NumPartitions()+2)
	case kind == 3:
		return []metadata.Record{&metadata.ConfigRecord{Resource: metadata.TopicResource(name), Config: settings}}
	}
	p := []metadata.Partition{
		{Replicas: []int32{4, 2, 1}, Adding: []int32{4}, Removing: []int32{1}, ISR: []int32{2}, Leader: 2, LossEpoch: 0, Recovering: true},
		{Replicas: []int32{1, 2, 3}, ELR: []int32{1}, LastKnownELR: []int32{2}, Offline: []int32{3}, Leader: -1, LossEpoch: -1},
	}[r.IntN(2)]
	id := metadata.PartitionID{TopicID: t.ID, Index: r.Int32N(t.NumPartitions())}
	p.LeaderEpoch, p.PartitionEpoch = r.Int32N(9), image.Partition(id).PartitionEpoch+1
	return []metadata.Record{&metadata.PartitionRecord{PartitionID: id, Partition: p}}
}

func TestTheZnodesHoldWhatWasCommitted(t *testing.T) {
	for seed := range uint64(20) {
		h, r := newHistory(t), rand.New(rand.NewPCG(seed, 0))
		h.commit([]metadata.Record{&metadata.FeatureRecord{Name: metadata.LevelFeature, Level: int16(1 + seed%2), Epoch: 1}})
		for range 40 {
			var decisions [][]metadata.Record
			for image := h.image; len(decisions) == 0 || r.IntN(6) > 0; {
				decisions = append(decisions, randomDecision(r, image))
				image, _ = image.Apply(decisions[len(decisions)-1])
			}
			h.commit(decisions...)
		}
	}
}

func TestTheMarkRisesOnlyWithTheClusterLevel(t *testing.T) {
	h := newHistory(t)
	for _, level := range []int16{metadata.Level1, metadata.Level2} {
		h.commit([]metadata.Record{&metadata.FeatureRecord{Name: metadata.LevelFeature, Level: level, Epoch: int64(level)}})
		if mark, err := decode[markDocument](h.tree[ownPath].data); err != nil || mark.Version != int(level) {
			t.Errorf("at level %d the mark is %+v: %v", level, mark, err)
		}
	}
}

func TestLargeChangesAppearWholeOrNotAtAll(t *testing.T) {
	h, id := newHistory(t), [16]byte{1}
	var wordy [][]metadata.Record
	for i := range byte(12) {
		wordy = append(wordy, newTopic(fmt.Sprint("wordy", i), [16]byte{2, i}, 2, map[string]string{"k": strings.Repeat("v", 100_000)}))
	}
	for _, decisions := range [][][]metadata.Record{
		{newTopic(strings.Repeat("n", 249), id, 500, nil)}, {partitions(id, 500, 1000)}, {{&metadata.RemoveTopicRecord{ID: id}}}, wordy,
	} {
		if multis := h.commit(decisions...); multis < 2 {
			t.Errorf("%T took one multi, and so tests nothing", decisions[0][0])
		}
	}
}

func TestAdmitRefusesWhatNoZnodeHolds(t *testing.T) {
	for count, want := range map[int32]error{30_000: nil, 50_000: kerr.PolicyViolation} {
		records := newTopic("wide", [16]byte{1}, count, nil)
		image, _ := metadata.Empty().Apply(records)
		if err := new(term).Admit(image, records); !errors.Is(err, want) {
			t.Errorf("%d partitions: %v", count, err)
		}
		if estimate, size := assignmentSize(image.Topic("wide")), len(encode(describeTopic(image.Topic("wide")))); size < estimate || size > estimate+200 {
			t.Errorf("%d bytes were estimated at %d", size, estimate)
		}
	}
}

// FuzzLoad overwrites one znode. A topic may then be unreadable, but never lost.
func FuzzLoad(f *testing.F) {
	paths := []string{topicPath("t"), statePath("t", 0), configPath(metadata.TopicResource("t")), producerIDsPath, recordsPath + "/broker-1"}
	fill := func(tb testing.TB) tree {
		h := newHistory(tb)
		h.commit(newTopic("t", [16]byte{1}, 1, nil), []metadata.Record{&metadata.BrokerRecord{Broker: metadata.Broker{Registration: metadata.Registration{ID: 1}}}})
		return h.tree
	}
	for i, path := range paths {
		for _, data := range [][]byte{fill(f)[path].data, nil, []byte("null"), []byte("{}")} {
			f.Add(uint8(i), data)
		}
	}
	f.Fuzz(func(t *testing.T, which uint8, data []byte) {
		znodes := fill(t)
		znodes[paths[int(which)%len(paths)]].data = data
		image, _, err := znodes.load()
		if err == nil && image.Topic("t").Partition(0) == nil && !bytes.Contains(bytes.ToLower(data), []byte("true")) {
			t.Errorf("%q made the topic vanish", data)
		}
	})
}
