package quorum

import (
	"context"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

// A broker that is further behind than this gets a snapshot.
const (
	maxFeedChanges = 1024
	maxFeedBytes   = 8 << 20
)

// feed holds the committed image and the last changes that led to it.
type feed struct {
	monitor
	image    *metadata.Image
	snapshot func() []byte // Encodes image once for all brokers.
	changes  []change
	bytes    int
	closed   bool
}

type change struct {
	from    metadata.Position
	records []byte
}

func (f *feed) current() *metadata.Image {
	f.Lock()
	defer f.Unlock()
	return f.image
}

// publish adds the encoded records that were committed, and the image they led to.
func (f *feed) publish(encoded []byte, image *metadata.Image) {
	f.update(func() {
		f.changes = append(f.changes, change{f.image.Position, encoded})
		f.bytes += len(encoded)
		for len(f.changes) > maxFeedChanges || f.bytes > maxFeedBytes {
			f.bytes -= len(f.changes[0].records)
			f.changes[0] = change{}
			f.changes = f.changes[1:]
		}
		f.image = image
		f.snapshot = sync.OnceValue(image.EncodeSnapshot)
	})
}

func (f *feed) close() { f.update(func() { f.closed = true }) }

// after returns what follows a position, waiting a while if nothing does.
func (f *feed) after(ctx context.Context, from metadata.Position) (followReply, error) {
	_ = f.awaitFor(ctx, followWait, func() bool { return f.closed || f.image.Position != from })
	f.Lock()
	reply := followReply{Position: f.image.Position, Controller: f.image.ControllerID}
	first, found := slices.BinarySearchFunc(f.changes, from, func(c change, p metadata.Position) int { return c.from.Compare(p) })
	changes, snapshot, closed := slices.Clone(f.changes[first:]), f.snapshot, f.closed
	f.Unlock()

	switch order := from.Compare(reply.Position); {
	case closed || order > 0:
		return followReply{}, kerr.NotController
	case order == 0:
	case found && from != metadata.Position{}: // A founding image has that position too.
		for _, c := range changes {
			reply.Records = append(reply.Records, c.records...)
		}
	default:
		reply.Snapshot, reply.Records = true, snapshot()
	}
	return reply, nil
}
