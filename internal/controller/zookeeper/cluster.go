package zookeeper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-zookeeper/zk"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

// fatalError is a reason for a node to stop: trying again will not help.
type fatalError struct{ error }

func (r fatalError) Unwrap() error { return r.error }

func fatalf(format string, args ...any) error { return fatalError{fmt.Errorf(format, args...)} }

// cluster is what a chroot holds. Its id is empty if that is nothing.
type cluster struct {
	id          string
	mark        markDocument
	markVersion int32
}

// inspect finds out whose the chroot is, and writes nothing.
func (s *session) inspect(ctx context.Context) (c cluster, err error) {
	if _, err := call(ctx, s, func() (string, error) { return s.conn.Sync("/") }); err != nil {
		return c, err
	}
	// A cluster's znodes appear at once, so the mark is read after the others.
	names, err := s.children(ctx, "")
	if err != nil {
		return c, err
	}
	mark, err := s.get(ctx, ownPath)
	if err != nil {
		return c, err
	}
	if !mark.exists() {
		if i := slices.IndexFunc(names, func(name string) bool {
			return slices.Contains(initialZnodes(), "/"+name) || "/"+name == controllerPath
		}); i >= 0 {
			return c, fatalf("ZooKeeper at %s holds an Apache Kafka cluster, or what is left of one (it has /%s, and no %s), and was left untouched. "+
				"Tidemark cannot take over Kafka's znodes: name a new chroot in zookeeper.connect, and copy the topics with `tidemark mirror`", s.Ensemble, names[i], ownPath)
		}
		return c, nil
	}
	if c.mark, err = decode[markDocument](mark.data); err != nil {
		return c, fatalError{s.annotate(ownPath, err)}
	}
	z, err := s.get(ctx, clusterIDPath)
	if err != nil {
		return c, err
	}
	d, err := decode[clusterDocument](z.data)
	c.id, c.markVersion = d.ID, mark.Version
	return c, s.annotate(clusterIDPath, err)
}

// join returns the cluster in the chroot, which it founds if there is none.
func (s *Store) join(ctx context.Context, session *session) (cluster, error) {
	had := s.Describe().ClusterID
	expected := cmp.Or(had, s.Config.ClusterID)
	c, err := session.inspect(ctx)
	if err == nil && c.id == "" {
		if had != "" {
			return c, fatalf("this node's data belongs to cluster %s, but ZooKeeper at %s holds no cluster: correct zookeeper.connect, or if the znodes are lost, run `tidemark controllers recover`", had, s.Ensemble)
		}
		if err = session.found(ctx, cmp.Or(expected, metadata.NewClusterID()), metadata.MaxLevel); err == nil || isConflict(err) {
			c, err = session.inspect(ctx)
		}
	}
	switch {
	case err != nil:
		return c, err
	case c.id == "":
		return c, errors.New("the chroot was deleted as the cluster was founded")
	case c.mark.Finalized && s.CheckMigration != nil:
		return c, errMoved
	case c.mark.MovedToRaft:
		return c, fatalf("cluster %s has moved from ZooKeeper at %s to Raft: start this node with its Raft settings", c.id, s.Ensemble)
	case expected != "" && c.id != expected:
		return c, fatalf("this node belongs to cluster %s, but ZooKeeper at %s holds cluster %s: correct zookeeper.connect. If ZooKeeper has lost its data, keep this node's directories, which may hold the only copy of theirs", expected, s.Ensemble, c.id)
	}
	s.update(func(v *view) { v.clusterID = c.id })
	return c, nil
}

// found makes the chroot, and then all of a new cluster's znodes in one multi.
func (s *session) found(ctx context.Context, id string, level int16) error {
	var ancestor string
	for name := range strings.FieldsFuncSeq(s.Chroot, func(r rune) bool { return r == '/' }) {
		ancestor += "/" + name
		_, err := call(ctx, s, func() (string, error) {
			// Asking first spares the right to create in its parent.
			if exists, _, err := s.conn.Exists(ancestor); exists || err != nil {
				return "", err
			}
			return s.conn.Create(ancestor, nil, 0, s.acl(""))
		})
		if err != nil && !errors.Is(err, zk.ErrNodeExists) {
			return fmt.Errorf("znode %s: %w", ancestor, err)
		}
	}
	return s.multi(ctx, foundingOps(id, level)...)
}

// foundingOps marks the tree with the cluster's level, so that a release of that level can read it.
func foundingOps(id string, level int16) (ops []op) {
	contents := map[string][]byte{
		clusterIDPath:   encode(clusterDocument{Version: "1", ID: id}),
		ownPath:         encode(markDocument{Version: int(level)}),
		epochPath:       []byte("0"),
		producerIDsPath: encode(describeProducerIDs(0, 0, metadata.NoBroker)),
	}
	for _, path := range initialZnodes() {
		ops = append(ops, op{verb: create, path: path, data: contents[path]})
	}
	return ops
}
