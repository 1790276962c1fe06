package api

import (
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

// maxPooledEntries keeps one huge request, or its reply, from pinning its memory.
const maxPooledEntries = 1024

var produceRequests = sync.Pool{New: func() any { return new(produceRequest) }}

// produceRequest is a decoded Produce request. kmsg would allocate the lists anew
// for each, and every collection that follows has to scan all connections' stacks.
type produceRequest struct {
	transactionalID *string
	acks            int16
	timeoutMillis   int32
	topics          []producedTopic
	batches         []producedBatch // of all topics, in their order

	in produceReader
}

type producedTopic struct {
	topicRef
	batches int
}

type producedBatch struct {
	to      partitionRef
	records []byte // in the connection's buffer
}

// decode fills an empty request. Topics that the image knows share its names.
func (r *produceRequest) decode(version int16, body []byte, image *metadata.Image) error {
	r.in = produceReader{kbin.Reader{Src: body}, version}
	in := &r.in
	r.transactionalID, r.acks, r.timeoutMillis = in.nullableString(), in.Int16(), in.Int32()
	for topics := in.length(); topics > 0 && in.Ok(); topics-- {
		t := producedTopic{topicRef: in.topic(image)}
		for partitions := in.length(); t.batches < partitions && in.Ok(); t.batches++ {
			r.batches = append(r.batches, producedBatch{partitionRef{t.topicRef, in.Int32()}, in.records()})
			in.skipTags()
		}
		r.topics = append(r.topics, t)
		in.skipTags()
	}
	in.skipTags()
	return in.Complete()
}

func (r *produceRequest) release() {
	if cap(r.topics)+cap(r.batches) <= maxPooledEntries {
		clear(r.topics)
		clear(r.batches)
		*r = produceRequest{topics: r.topics[:0], batches: r.batches[:0]}
		produceRequests.Put(r)
	}
}

// produceReader reads the fields whose encoding depends on the version.
type produceReader struct {
	kbin.Reader
	version int16
}

func (r *produceReader) flexible() bool { return r.version >= 9 }

func (r *produceReader) nullableString() *string {
	if r.flexible() {
		return r.CompactNullableString()
	}
	return r.NullableString()
}

func (r *produceReader) length() int {
	if r.flexible() {
		return int(r.CompactArrayLen())
	}
	return int(r.ArrayLen())
}

func (r *produceReader) records() []byte {
	if r.flexible() {
		return r.CompactNullableBytes()
	}
	return r.NullableBytes()
}

func (r *produceReader) topic(image *metadata.Image) topicRef {
	var borrowed string
	switch {
	case r.version >= 13:
		return topicRef{id: r.Uuid()}
	case r.flexible():
		borrowed = r.UnsafeCompactString()
	default:
		borrowed = r.UnsafeString()
	}
	if t := image.Topic(borrowed); t != nil {
		return named(t.Name)
	}
	return named(strings.Clone(borrowed))
}

func (r *produceReader) skipTags() {
	if r.flexible() {
		kmsg.SkipTags(&r.Reader)
	}
}
