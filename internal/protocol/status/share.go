package status

import (
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// shareCountsTag is a tagged field of DescribeShareGroupOffsets, far above Kafka's own.
// Empty in a request's group, it asks for ShareCounts in each partition of the reply.
const shareCountsTag = 10082

// ShareCounts is what is known of a share partition beyond Kafka's reply.
type ShareCounts struct {
	InFlight     int64 `json:"inFlight"`     // records that members hold
	Redeliveries int64 `json:"redeliveries"` // since the group began on the partition
	DeadLetters  int64 `json:"deadLetters"`  // likewise
}

// AskForShareCounts marks a request. Kafka ignores the mark.
func AskForShareCounts(req *kmsg.DescribeShareGroupOffsetsRequestGroup) {
	req.UnknownTags.Set(shareCountsTag, nil)
}

// WantsShareCounts reports whether a request is marked.
func WantsShareCounts(req *kmsg.DescribeShareGroupOffsetsRequestGroup) (marked bool) {
	req.UnknownTags.Each(func(tag uint32, _ []byte) { marked = marked || tag == shareCountsTag })
	return marked
}

// AddTo puts the counts in a reply.
func (c ShareCounts) AddTo(p *kmsg.DescribeShareGroupOffsetsResponseGroupTopicPartition) {
	p.UnknownTags.Set(shareCountsTag, kbin.AppendInt64(kbin.AppendInt64(kbin.AppendInt64(nil, c.InFlight), c.Redeliveries), c.DeadLetters))
}

// ShareCountsIn returns the counts in a reply, or nil.
func ShareCountsIn(p *kmsg.DescribeShareGroupOffsetsResponseGroupTopicPartition) (counts *ShareCounts) {
	p.UnknownTags.Each(func(tag uint32, field []byte) {
		if r := (kbin.Reader{Src: field}); tag == shareCountsTag {
			counts = &ShareCounts{InFlight: r.Int64(), Redeliveries: r.Int64(), DeadLetters: r.Int64()}
		}
	})
	return counts
}
