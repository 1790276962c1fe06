package quorum

import "github.com/tidemark-log/tidemark/internal/metadata"

// Stored returns the metadata that this node's own copy of the Raft log leads to,
// which needs no quorum and may be behind. With ZooKeeper it is empty.
func (s *Server) Stored() *metadata.Image {
	if local, ok := s.store.(interface{ Image() *metadata.Image }); ok {
		return local.Image()
	}
	return metadata.Empty()
}
