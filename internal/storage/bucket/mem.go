package bucket

import (
	"bytes"
	"context"
	"errors"
	"io"
	"iter"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/btree"

	"github.com/tidemark-log/tidemark/internal/config"
)

// ErrInjected is the error of a request that a Fault fails.
var ErrInjected = errors.New("the bucket failed, as the test asked")

// Fault is what happens to one request to a Mem. The zero Fault lets it through.
type Fault struct {
	Delay     time.Duration // before all else
	Stall     bool          // it has no effect, and ends only with its context
	Fail      bool          // it has no effect, and fails
	LoseReply bool          // it takes effect, and fails
}

// Mem is a store in memory, for tests. It starts no goroutine.
type Mem struct {
	*memObjects
	url    string
	prefix string // empty, or ends in a slash
}

// memObjects is what the stores of one Mem share.
type memObjects struct {
	mu      sync.Mutex
	objects btree.Map[string, memObject]
	faults  func(Op, string) Fault
}

type memObject struct {
	data     []byte
	modified time.Time
}

// NewMem returns an empty store.
func NewMem() *Mem { return &Mem{memObjects: new(memObjects), url: "mem://"} }

// Open is an Opener. The store at s3://a/b is the part of m below a/b/, with the same faults.
func (m *Mem) Open(url string) (Store, error) {
	at, err := config.ParseBucketURL(url)
	if err != nil {
		return nil, err
	}
	return &Mem{memObjects: m.memObjects, url: url, prefix: strings.TrimPrefix(path.Join(at.Folder, at.Bucket, at.Prefix), "/") + "/"}, nil
}

// SetFaults has decide pick the fault of each request. Calls of it may overlap. Nil ends the faults.
func (m *Mem) SetFaults(decide func(op Op, key string) Fault) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.faults = decide
}

// URL implements Store.
func (m *Mem) URL() string { return m.url }

// do runs effect under the lock, unless a fault prevents it.
func (m *Mem) do(ctx context.Context, op Op, key string, effect func() error) error {
	m.mu.Lock()
	decide := m.faults
	m.mu.Unlock()
	var fault Fault
	if decide != nil {
		fault = decide(op, key)
	}
	if fault.Stall {
		<-ctx.Done()
	} else if fault.Delay > 0 {
		select {
		case <-time.After(fault.Delay):
		case <-ctx.Done():
		}
	}
	invalid := checkKey(key)
	if op == OpList {
		invalid = checkPrefix(key)
	}
	err := errors.Join(invalid, ctx.Err())
	if err == nil && !fault.Fail {
		m.mu.Lock()
		err = effect()
		m.mu.Unlock()
	}
	if fault.Fail || fault.LoseReply {
		err = ErrInjected
	}
	return failure(m, op, key, err)
}

// Put implements Store.
func (m *Mem) Put(ctx context.Context, key string, body io.ReaderAt, size int64) error {
	data := make([]byte, size)
	if _, err := io.ReadFull(io.NewSectionReader(body, 0, size), data); err != nil {
		return failure(m, OpPut, key, err)
	}
	return m.do(ctx, OpPut, key, func() error {
		m.objects.Set(m.prefix+key, memObject{data, time.Now()})
		return nil
	})
}

func (m *Mem) find(ctx context.Context, op Op, key string) (o memObject, err error) {
	err = m.do(ctx, op, key, func() error {
		var ok bool
		if o, ok = m.objects.Get(m.prefix + key); !ok {
			return ErrNotFound
		}
		return nil
	})
	return o, err
}

// Get implements Store.
func (m *Mem) Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	o, err := m.find(ctx, OpGet, key)
	if err != nil {
		return nil, err
	}
	offset, length = clip(offset, length, int64(len(o.data)))
	return io.NopCloser(bytes.NewReader(o.data[offset : offset+length])), nil
}

// Stat implements Store.
func (m *Mem) Stat(ctx context.Context, key string) (Object, error) {
	o, err := m.find(ctx, OpStat, key)
	return Object{Key: key, Size: int64(len(o.data)), Modified: o.modified}, err
}

// pageSize is the number of objects in one reply to a listing, as in S3.
const pageSize = 1000

// List implements Store. Each page is a request of its own.
func (m *Mem) List(ctx context.Context, prefix, after string) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		for last := after; ; {
			page, err := m.page(ctx, prefix, last)
			if err != nil {
				yield(Object{}, err)
				return
			}
			for _, o := range page {
				if last = o.Key; !yield(o, nil) {
					return
				}
			}
			if len(page) < pageSize {
				return
			}
		}
	}
}

func (m *Mem) page(ctx context.Context, prefix, after string) (page []Object, err error) {
	err = m.do(ctx, OpList, prefix, func() error {
		m.objects.Ascend(m.prefix+max(prefix, after+"\x00"), func(key string, o memObject) bool {
			if !strings.HasPrefix(key, m.prefix+prefix) {
				return false
			}
			page = append(page, Object{Key: key[len(m.prefix):], Size: int64(len(o.data)), Modified: o.modified})
			return len(page) < pageSize
		})
		return nil
	})
	return page, err
}

// Folders implements Store.
func (m *Mem) Folders(ctx context.Context, prefix string) (names []string, err error) {
	err = m.do(ctx, OpList, prefix, func() error {
		m.objects.Ascend(m.prefix+prefix, func(key string, _ memObject) bool {
			rest, inside := strings.CutPrefix(key, m.prefix+prefix)
			if name, _, isDir := strings.Cut(rest, "/"); inside && isDir && (names == nil || names[len(names)-1] != name) {
				names = append(names, name)
			}
			return inside
		})
		return nil
	})
	slices.Sort(names)
	return names, err
}

// Delete implements Store.
func (m *Mem) Delete(ctx context.Context, key string) error {
	return m.do(ctx, OpDelete, key, func() error {
		m.objects.Delete(m.prefix + key)
		return nil
	})
}
