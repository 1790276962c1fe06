package zookeeper

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/go-zookeeper/zk"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// admitCredential refuses SCRAM keys that nothing could keep from strangers.
func (t *term) admitCredential(r *metadata.CredentialRecord) error {
	if r.Removed || t.session.Digest != "" {
		return nil
	}
	return errcode.New(kerr.PolicyViolation,
		"Anybody who reaches ZooKeeper could read this user's SCRAM keys: first set tidemark.zookeeper.digest on every broker.")
}

// closeRecords keeps recordsPath and its children for the brokers, if the image has
// SCRAM keys to put there, whatever zookeeper.set.acl says. It waits for level 2,
// because a broker of an earlier release may run without the digest.
func (s *session) closeRecords(ctx context.Context, image *metadata.Image) error {
	if s.Digest == "" || s.recordsClosed.Load() || image.Level() < metadata.Level2 || !image.HasCredentials() {
		return nil
	}
	s.recordsClosed.Store(true) // An error ends the term, and the next one looks again.
	paths, err := s.tree(ctx, recordsPath)
	if err != nil {
		return err
	}
	return s.setACLs(ctx, paths, recordsPath)
}

func isRecord(path string) bool { return strings.HasPrefix(path+"/", recordsPath+"/") }

// restrict applies zookeeper.set.acl to a cluster that was founded without it.
func (s *session) restrict(ctx context.Context) error {
	for path, known := range map[string]*atomic.Bool{ownPath: &s.restricted, recordsPath: &s.recordsClosed} {
		acl, err := call(ctx, s, func() ([]zk.ACL, error) {
			acl, _, err := s.conn.GetACL(s.full(path))
			return acl, err
		})
		if err != nil {
			return s.annotate(path, err)
		}
		known.Store(slices.ContainsFunc(acl, func(a zk.ACL) bool { return a.Scheme == "digest" }))
	}
	if !s.SetACL || s.restricted.Load() {
		return nil
	}
	paths := []string{controllerPath}
	if s.Chroot != "" { // The ensemble's root is not ours.
		paths = append(paths, "")
	}
	for _, top := range initialZnodes() {
		if strings.LastIndex(top, "/") == 0 {
			tree, err := s.tree(ctx, top)
			if err != nil {
				return err
			}
			paths = append(paths, tree...)
		}
	}
	return s.setACLs(ctx, paths, ownPath)
}

// setACLs does the znode named last after all others, so that it shows the work to be done.
func (s *session) setACLs(ctx context.Context, paths []string, last string) error {
	paths = slices.DeleteFunc(paths, func(path string) bool { return path == last })
	if _, err := inParallel(ctx, len(paths), func(ctx context.Context, i int) (any, error) { return nil, s.setACL(ctx, paths[i]) }); err != nil {
		return err
	}
	return s.setACL(ctx, last)
}

func (s *session) setACL(ctx context.Context, path string) error {
	_, err := call(ctx, s, func() (*zk.Stat, error) { return s.conn.SetACL(s.full(path), s.acl(path), anyVersion) })
	if errors.Is(err, zk.ErrNoNode) {
		return nil
	}
	return s.annotate(path, err)
}

// acl returns who may do what with a znode. Under zookeeper.set.acl only the
// brokers write, and all may read what holds no secret.
func (s *session) acl(path string) []zk.ACL {
	restricted := s.SetACL || s.restricted.Load() || s.recordsClosed.Load() && isRecord(path)
	if s.Digest == "" || !restricted {
		return zk.WorldACL(zk.PermAll)
	}
	user, password, _ := strings.Cut(s.Digest, ":")
	brokers := zk.DigestACL(zk.PermAll, user, password)
	if strings.HasPrefix(path, ownPath+"/") || strings.HasPrefix(path, brokerConfigsPath+"/") {
		return brokers
	}
	return append(brokers, zk.WorldACL(zk.PermRead)...)
}
