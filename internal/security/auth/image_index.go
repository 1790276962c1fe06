package auth

import (
	"sync"
	"sync/atomic"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

// imageIndex is an index over the ACLs or quotas of the newest image. Whoever first
// sees that those have changed rebuilds it, so it is never behind the image.
type imageIndex[T any] struct {
	image func() *metadata.Image
	build func(*metadata.Image) T

	building sync.Mutex
	built    atomic.Pointer[stamped[T]]
}

type stamped[T any] struct {
	stamp metadata.Stamp
	value T
}

func (d *imageIndex[T]) get() T {
	if b := d.built.Load(); b != nil && b.stamp == d.image().AccessStamp() {
		return b.value
	}
	d.building.Lock()
	defer d.building.Unlock()
	image, b := d.image(), d.built.Load()
	if b == nil || b.stamp != image.AccessStamp() {
		b = &stamped[T]{image.AccessStamp(), d.build(image)}
		d.built.Store(b)
	}
	return b.value
}
