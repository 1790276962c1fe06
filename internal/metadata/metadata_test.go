package metadata

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func partition(topic byte, index int32, replicas ...int32) *PartitionRecord {
	return &PartitionRecord{PartitionID{[16]byte{topic}, index}, Partition{Replicas: replicas, ISR: replicas, Leader: replicas[0], LossEpoch: -1}}
}

func everyRecord() []Record {
	return []Record{
		&ClusterRecord{"c"},
		&FeatureRecord{"f", 2, 3},
		&ProducerIDsRecord{1000},
		&BrokerRecord{Broker{Registration{1, [16]byte{2}, []Endpoint{{"L", "SSL", "h", 9092}}, "L", "r", map[string]string{"/d": "x"}, map[string]string{"k": "v"}, 1}, 7, true, true}},
		&ConfigRecord{ClusterResource(), map[string]string{MinISRKey: "2", "a": ""}},
		&ACLRecord{ACL: ACL{2, "t", 3, "User:a", "*", 4, 3}},
		&CredentialRecord{Credential: Credential{"u", 1, 4096, []byte{1}, []byte{2}, []byte{3}}},
		&QuotaRecord{QuotaEntity{User: QuotaName{true, false, "u"}, ClientID: QuotaName{true, true, ""}}, map[string]float64{"q": 1.5}},
		&TopicRecord{"t", [16]byte{1}},
		&PartitionRecord{PartitionID{[16]byte{1}, 0}, Partition{[]int32{1, 2}, []int32{3}, []int32{4}, []int32{5}, []int32{6}, []int32{7}, []int32{8}, -1, 9, 10, 11, true, false, nil}},
		&RemoveBrokerRecord{9},
		&RemoveTopicRecord{[16]byte{9}},
	}
}

// released is everyRecord as the first release wrote it. It must decode for ever.
const released = "010002630200026604060900d00f0300020e0200000000000000000000000000000002024c0653534c0268888e01024c027202042f64027802026b02760202020800080004026100266d696e2e696e73796e632e7265706c6963617302320a00040274060c557365723a61022a0806000b000275028040020102020203000c000200027502020000000002027180808080808080f87f05000274010000000000000000000000000000000700010000000000000000000000000000000004020402060208020a020c020e02100112141602040012060009000000000000000000000000000000"

func TestReleasedEncodingIsStable(t *testing.T) {
	if got := hex.EncodeToString(Encode(everyRecord(), Level1)); got != released {
		t.Errorf("the encoding changed to %s", got)
	}
	data, _ := hex.DecodeString(released)
	if got, err := Decode(data); err != nil || !reflect.DeepEqual(got, everyRecord()) {
		t.Errorf("decoded %v, %v", got, err)
	}
}

func TestDecodeRefusesWhatItCannotKnow(t *testing.T) {
	for _, r := range everyRecord() {
		data := Encode([]Record{r}, MaxLevel)
		for cut := 1; cut < len(data); cut++ {
			if _, err := Decode(data[:cut]); err == nil {
				t.Errorf("%T cut to %d bytes was accepted", r, cut)
			}
		}
	}
	for _, data := range [][]byte{{200, 0}, {byte(kindCluster), recordVersion(MaxLevel) + 1, 0}} {
		if _, err := Decode(data); err == nil || !strings.Contains(err.Error(), "upgrade") {
			t.Errorf("%v: got %v", data, err)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(Encode(everyRecord(), MaxLevel))
	for _, r := range everyRecord() {
		f.Add(Encode([]Record{r}, MaxLevel))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		records, err := Decode(data)
		if err != nil {
			return
		}
		again, err := Decode(Encode(records, MaxLevel))
		if err != nil || !bytes.Equal(Encode(again, MaxLevel), Encode(records, MaxLevel)) {
			t.Fatalf("the records do not survive encoding: %v", err)
		}
		image, _ := Empty().Apply(records)
		if restored, _ := Empty().Apply(image.Snapshot()); !bytes.Equal(restored.EncodeSnapshot(), image.EncodeSnapshot()) {
			t.Fatal("the image does not survive a snapshot")
		}
	})
}

func TestSnapshotHoldsEverything(t *testing.T) {
	image, _ := Empty().Apply(everyRecord())
	if got, want := image.Snapshot(), everyRecord()[:10]; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func randomRecords(r *rand.Rand, image *Image) (records []Record) {
	for range r.IntN(6) {
		n := byte(r.IntN(6))
		name, t := fmt.Sprint("t.", n%3), image.TopicByID([16]byte{n})
		switch action := r.IntN(10); {
		case t == nil:
			records = append(records, &TopicRecord{name, [16]byte{n}})
			for i := range r.Int32N(300) {
				records = append(records, partition(n, i, r.Int32N(2), 2+r.Int32N(2)))
			}
		case action == 0:
			return append(records, &RemoveTopicRecord{t.ID})
		case action < 3:
			resource := []Resource{TopicResource(name), ClusterResource()}[r.IntN(2)]
			records = append(records, &ConfigRecord{resource, map[string]string{MinISRKey: fmt.Sprint(r.IntN(3))}})
		default:
			records = append(records, partition(n, r.Int32N(t.NumPartitions()+2), r.Int32N(2), 2+r.Int32N(2)))
		}
	}
	return records
}

func summary(d *Delta) []string {
	var lines []string
	for _, c := range d.Partitions {
		lines = append(lines, fmt.Sprint("partition", c.Topic.ID, c.Index, c.Old, c.New))
	}
	for _, t := range d.DeletedTopics {
		lines = append(lines, fmt.Sprint("deleted", t.ID))
	}
	for _, t := range d.TopicConfigs {
		lines = append(lines, fmt.Sprint("config", t.ID))
	}
	slices.Sort(lines)
	return lines
}

func TestApplyLeavesOldImagesAloneAndAgreesWithDiff(t *testing.T) {
	r, image := rand.New(rand.NewPCG(1, 2)), Empty()
	for step := range 400 {
		records, before := randomRecords(r, image), image.EncodeSnapshot()
		var wg sync.WaitGroup
		wg.Go(func() { image.Apply(records) }) // two holders of one image may both build on it
		next, delta := image.Apply(records)
		wg.Wait()
		if !bytes.Equal(before, image.EncodeSnapshot()) {
			t.Fatalf("step %d changed the old image", step)
		}
		restored, _ := Empty().Apply(next.Snapshot())
		if got, want := summary(delta), summary(Diff(image, restored)); !slices.Equal(got, want) {
			t.Fatalf("step %d: Apply says %v, Diff says %v", step, got, want)
		}
		counts := func(m *Image) string {
			return fmt.Sprint(m.NumPartitions(), m.NumReplicas(2), m.NumPreferred(1), m.NumSuccessions(0, 3), m.CollidingTopic("t_1"))
		}
		if counts(next) != counts(restored) {
			t.Fatalf("step %d: the counts drifted to %s from %s", step, counts(next), counts(restored))
		}
		image = next
	}
}

func TestOnlyTheBrokersSettingsReconfigureEveryReplica(t *testing.T) {
	for resource, want := range map[Resource]bool{
		ClusterResource(): true, BrokerResource(1): true, GroupResource("g"): false, {kmsg.ConfigResourceTypeClientMetrics, "s"}: false,
	} {
		_, delta := Empty().Apply([]Record{&ConfigRecord{Resource: resource, Config: map[string]string{"key": "value"}}})
		if delta.Configs != want {
			t.Errorf("the settings of %v gave Configs %v", resource, delta.Configs)
		}
	}
}

func TestMinISR(t *testing.T) {
	image, _ := Empty().Apply([]Record{
		&ConfigRecord{ClusterResource(), map[string]string{MinISRKey: "2"}},
		&TopicRecord{"inherits", [16]byte{1}}, &TopicRecord{"own", [16]byte{2}},
		&ConfigRecord{TopicResource("own"), map[string]string{MinISRKey: " 3 "}},
	})
	for _, tc := range []struct {
		topic string
		p     Partition
		want  int
	}{
		{"inherits", Partition{Replicas: []int32{1, 2, 3}}, 2},
		{"own", Partition{Replicas: []int32{1, 2, 3}}, 3},
		{"own", Partition{Replicas: []int32{1}}, 1},
		{"own", Partition{Replicas: []int32{1, 2, 3}, Adding: []int32{2, 3}}, 1},
	} {
		if got := image.MinISR(image.Topic(tc.topic), &tc.p); got != tc.want {
			t.Errorf("%+v: got %d", tc, got)
		}
	}
}

func TestTopicNames(t *testing.T) {
	for name, valid := range map[string]bool{
		"a.B_-9": true, "...": true, strings.Repeat("x", 249): true,
		"": false, ".": false, "..": false, "a/b": false, "a b": false, "é": false, strings.Repeat("x", 250): false,
	} {
		if err := CheckTopicName(name); (err == nil) != valid {
			t.Errorf("%q: %v", name, err)
		}
	}
}
