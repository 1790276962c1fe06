package raft

import (
	"testing"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

func TestOnlyARecoveredQuorumTakesInTheLogOfAnother(t *testing.T) {
	none, ours, theirs := [16]byte{}, [16]byte{1}, [16]byte{2}
	known, other := identity{2, [16]byte{7}}, identity{2, [16]byte{8}}
	empty := metadata.Empty()
	recovered, _ := empty.Apply([]metadata.Record{&metadata.TermRecord{RecoveryEpoch: 10_000}})
	for name, c := range map[string]struct {
		image      *metadata.Image
		own, peers [16]byte
		peer       identity
		foreign    bool
	}{
		"a new disk that has our snapshot":     {empty, ours, ours, other, false},
		"a member that lost the founding id":   {empty, ours, none, known, false},
		"another quorum":                       {empty, ours, theirs, other, true},
		"a quorum from release 1":              {empty, ours, none, other, true},
		"another quorum, to one of release 1":  {empty, none, theirs, other, true},
		"the old quorum, to the recovered one": {recovered, none, theirs, other, false},
	} {
		s := &state{index: 1, image: c.image, foundingID: c.own, members: map[int32]member{2: {identity: known}}}
		if got := s.foreign(c.peer, c.peers); got != c.foreign {
			t.Errorf("%s: foreign is %v", name, got)
		}
	}
	if emptyState().foreign(other, theirs) {
		t.Error("a node without a log takes its founder for another quorum")
	}
}
