package metadata

import (
	"bytes"
	"testing"
)

func TestEncodingASnapshotAllocatesNothingForEachPartition(t *testing.T) {
	const partitions = 5000
	records := append(everyRecord(), &ConfigRecord{TopicResource("t"), map[string]string{MinISRKey: "2"}})
	for index := range int32(partitions) {
		records = append(records, partition(1, index, 1, 2, 3))
	}
	image, _ := Empty().Apply(records)
	if !bytes.Equal(image.EncodeSnapshot(), Encode(image.Snapshot(), image.Level())) {
		t.Error("EncodeSnapshot is not the encoding of Snapshot")
	}
	if got := testing.AllocsPerRun(3, func() { image.EncodeSnapshot() }); got > partitions/10 {
		t.Errorf("%v allocations for %d partitions", got, partitions)
	}
}
