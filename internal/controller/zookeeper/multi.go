package zookeeper

import (
	"context"
	"errors"
	"slices"

	"github.com/go-zookeeper/zk"
)

type verb int

const (
	check verb = iota
	create
	createEphemeral
	set
	remove
)

// op is one part of a multi.
type op struct {
	verb    verb
	path    string
	data    []byte
	version int32 // What the znode must be at, unless it is being created.
}

// conflict is ZooKeeper's refusal of a multi because the tree is not as one of
// its ops expects.
type conflict struct {
	index int
	error
}

func (c conflict) Unwrap() error { return c.error }

func isConflict(err error) bool {
	_, ok := errors.AsType[conflict](err)
	return ok
}

// multi does all of the ops or none. A conflict may be with an earlier copy of
// the same multi, whose reply was lost.
func (s *session) multi(ctx context.Context, ops ...op) error {
	requests := make([]any, len(ops))
	for i, o := range ops {
		requests[i] = s.request(o)
	}
	results, err := call(ctx, s, func() ([]zk.MultiResponse, error) { return s.conn.Multi(requests...) })
	failed := slices.IndexFunc(results, func(r zk.MultiResponse) bool { return r.Error != nil })
	if failed < 0 {
		return err
	}
	err = s.annotate(ops[failed].path, err)
	for _, kind := range []error{zk.ErrBadVersion, zk.ErrNoNode, zk.ErrNodeExists, zk.ErrNotEmpty} {
		if errors.Is(err, kind) {
			return conflict{failed, err}
		}
	}
	return err
}

func (s *session) request(o op) any {
	switch path := s.full(o.path); o.verb {
	case check:
		return &zk.CheckVersionRequest{Path: path, Version: o.version}
	case create:
		return &zk.CreateRequest{Path: path, Data: o.data, Acl: s.acl(o.path)}
	case createEphemeral:
		return &zk.CreateRequest{Path: path, Data: o.data, Acl: s.acl(o.path), Flags: zk.FlagEphemeral}
	case set:
		return &zk.SetDataRequest{Path: path, Data: o.data, Version: o.version}
	default:
		return &zk.DeleteRequest{Path: path, Version: o.version}
	}
}
