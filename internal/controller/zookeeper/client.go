package zookeeper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/go-zookeeper/zk"
	"golang.org/x/sync/errgroup"
)

const (
	// maxResends bounds how often a request is sent again after its connection
	// broke, since a server answers one that is too large in just that way.
	maxResends = 20
	// parallelReads is how many reads of one loop are in flight together.
	parallelReads = 32
	anyVersion    = -1
)

// call makes a request until a server answers it. The request may have taken
// effect more than once, or, after an error, may still do so.
func call[T any](ctx context.Context, s *session, request func() (T, error)) (zero T, err error) {
	type result struct {
		value T
		err   error
	}
	for resends := 0; ctx.Err() == nil; {
		done := make(chan result, 1)
		s.calls.Go(func() { // The library's calls take no context.
			value, err := request()
			done <- result{value, err}
		})
		select {
		case r := <-done:
			switch {
			case s.ctx.Err() != nil:
				return zero, context.Cause(s.ctx)
			case errors.Is(r.err, zk.ErrNoServer):
			case isConnectionLoss(r.err) && resends < maxResends:
				resends++
			default:
				return r.value, r.err
			}
		case <-ctx.Done():
		}
	}
	return zero, context.Cause(ctx)
}

func isConnectionLoss(err error) bool {
	_, network := errors.AsType[net.Error](err)
	return network || errors.Is(err, zk.ErrConnectionClosed) || errors.Is(err, zk.ErrSessionMoved)
}

// znode is what a read found. Its Stat is nil if there is no such znode.
type znode struct {
	*zk.Stat
	data []byte
}

func (z znode) exists() bool { return z.Stat != nil }

// full puts a path under the chroot, which the library knows nothing of.
func (s *session) full(path string) string { return cmp.Or(s.Chroot+path, "/") }

// annotate names the znode in an error.
func (s *session) annotate(path string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("znode %s: %w", s.full(path), err)
}

func (s *session) get(ctx context.Context, path string) (znode, error) {
	z, err := call(ctx, s, func() (z znode, err error) {
		z.data, z.Stat, err = s.conn.Get(s.full(path))
		return z, err
	})
	if errors.Is(err, zk.ErrNoNode) {
		return znode{}, nil
	}
	return z, s.annotate(path, err)
}

// children lists a znode's children in order. A missing znode has none.
func (s *session) children(ctx context.Context, path string) ([]string, error) {
	names, err := call(ctx, s, func() ([]string, error) {
		names, _, err := s.conn.Children(s.full(path))
		return names, err
	})
	if errors.Is(err, zk.ErrNoNode) {
		return nil, nil
	}
	slices.Sort(names)
	return names, s.annotate(path, err)
}

// watch returns a channel that fires once the znode is made, changed or deleted.
func (s *session) watch(ctx context.Context, path string) (<-chan zk.Event, error) {
	return s.setWatch(ctx, path, func() (<-chan zk.Event, error) {
		_, _, changed, err := s.conn.ExistsW(s.full(path))
		return changed, err
	})
}

// watchChildren is watch for the list of a znode's children.
func (s *session) watchChildren(ctx context.Context, path string) (<-chan zk.Event, error) {
	return s.setWatch(ctx, path, func() (<-chan zk.Event, error) {
		_, _, changed, err := s.conn.ChildrenW(s.full(path))
		return changed, err
	})
}

// setWatch makes a watch fire on the next connection too. The library renews its
// watches from the zxid of its latest reply, which may by then be one from the new
// connection, and so can miss a change made between the two.
func (s *session) setWatch(ctx context.Context, path string, request func() (<-chan zk.Event, error)) (<-chan zk.Event, error) {
	s.mu.Lock()
	reconnected := s.reconnected
	s.mu.Unlock()
	changed, err := call(ctx, s, request)
	if err != nil {
		return nil, s.annotate(path, err)
	}
	fired := make(chan zk.Event)
	s.calls.Go(func() {
		select {
		case <-changed:
		case <-reconnected:
		case <-ctx.Done():
			return
		}
		close(fired)
	})
	return fired, nil
}

// watchLoop runs onChange now, and again after every change that watch reports, until
// either fails or ctx ends. OnChange may return early when its channel fires.
func watchLoop(ctx context.Context, watch func(context.Context, string) (<-chan zk.Event, error), path string, onChange func(<-chan zk.Event) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel() // Ends the last watch.
	for {
		changed, err := watch(ctx, path)
		if err == nil {
			err = onChange(changed)
		}
		if err != nil {
			return err
		}
		select {
		case <-changed: // Closed once it has fired.
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// inParallel returns what read gives for each index below n.
func inParallel[T any](ctx context.Context, n int, read func(ctx context.Context, i int) (T, error)) ([]T, error) {
	results := make([]T, n)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelReads)
	for i := range n {
		group.Go(func() (err error) {
			results[i], err = read(ctx, i)
			return err
		})
	}
	return results, group.Wait()
}

// tree lists a znode and all below it, children before their parents.
func (s *session) tree(ctx context.Context, root string) ([]string, error) {
	var all []string
	for level := []string{root}; len(level) > 0; {
		below, err := inParallel(ctx, len(level), func(ctx context.Context, i int) ([]string, error) {
			names, err := s.children(ctx, level[i])
			for j, name := range names {
				names[j] = level[i] + "/" + name
			}
			return names, err
		})
		if err != nil {
			return nil, err
		}
		all, level = append(all, level...), slices.Concat(below...)
	}
	slices.Reverse(all)
	return all, nil
}
