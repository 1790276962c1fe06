package zookeeper

import (
	"context"
	"slices"
	"strings"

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
	paths = slices.DeleteFunc(paths, func(path string) bool { return path == recordsPath })
	if _, err := inParallel(ctx, len(paths), func(ctx context.Context, i int) (any, error) { return nil, s.setACL(ctx, paths[i]) }); err != nil {
		return err
	}
	return s.setACL(ctx, recordsPath) // last, to say that the work is done
}

func isRecord(path string) bool { return strings.HasPrefix(path+"/", recordsPath+"/") }
