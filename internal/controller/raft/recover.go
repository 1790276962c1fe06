package raft

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// replacedName is where Recover keeps the log that it replaces.
const replacedName = "metadata.log.replaced"

// ReadLog returns what a controller's log is known to have committed, and its
// members. It changes nothing. A missing log gives the empty image.
func ReadLog(fsys vfs.FS, cfg *config.Node) (*metadata.Image, []config.Voter, error) {
	path := (&Store{config: cfg}).path(logName)
	data, err := vfs.ReadFile(fsys, path)
	if errors.Is(err, fs.ErrNotExist) {
		return metadata.Empty(), nil, nil
	}
	var committed *state
	if err == nil {
		committed, err = committedState(data)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", path, err)
	}
	var members []config.Voter
	for _, m := range committed.sortedMembers() {
		members = append(members, config.Voter{ID: m.Node, Address: m.Address})
	}
	return committed.image, members, nil
}

func committedState(file []byte) (*state, error) {
	if _, err := parseFileHeader(file); err != nil {
		return nil, err
	}
	writes, _, err := parseFrames(file)
	if err != nil {
		return nil, err
	}
	d := &disk{file: &logFile{}, memory: raft.NewMemoryStorage(), base: emptyState(), hard: &pb.HardState{}}
	if err := d.replay(writes); err != nil {
		return nil, err
	}
	s := d.base
	for err == nil && s.index < min(d.hard.GetCommit(), d.lastIndex()) {
		var entries []*pb.Entry
		if entries, err = d.memory.Entries(s.index+1, s.index+2, 0); err == nil {
			s, err = s.afterOffline(entries[0])
		}
	}
	return s, err
}

// afterOffline applies an entry without Raft, and so lists every member as a learner.
func (s *state) afterOffline(e *pb.Entry) (*state, error) {
	if e.GetType() == pb.EntryNormal {
		return s.after(e)
	}
	change := new(pb.ConfChangeV2)
	if err := proto.Unmarshal(e.GetData(), change); err != nil {
		return nil, err
	}
	conf := &pb.ConfState{}
	for _, m := range s.members {
		conf.Learners = append(conf.Learners, m.raftID())
	}
	for _, c := range change.GetChanges() {
		conf.Learners = slices.DeleteFunc(conf.Learners, func(id uint64) bool { return id == c.GetNodeId() })
		if c.GetType() != pb.ConfChangeRemoveNode {
			conf.Learners = append(conf.Learners, c.GetNodeId())
		}
	}
	return s.afterChange(e, change, conf)
}

// Recover gives a stopped controller a new log that holds image, whose position
// must be above any that was used. The controller is the only voter, and the other
// members are learners. So its next start makes it the leader, and Raft's own
// snapshots then replace whatever logs the others have.
func Recover(fsys vfs.FS, cfg *config.Node, image *metadata.Image, members []config.Voter) error {
	s := &Store{config: cfg, fs: fsys}
	if err := s.lockFolder(); errors.Is(err, vfs.ErrLocked) {
		return fmt.Errorf("%s is %w: stop this node first", s.path(""), vfs.ErrLocked)
	} else if err != nil {
		return err
	}
	defer s.lock.Close()
	if old, err := vfs.ReadFile(fsys, s.path(logName)); err == nil {
		if err := vfs.WriteAtomic(fsys, s.path(replacedName), old); err != nil {
			return err
		}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	file := &logFile{fs: fsys, path: s.path(logName), id: identity{Node: cfg.ID}}
	defer file.close()
	_, _ = rand.Read(file.id.Directory[:]) // Never fails.
	first := &state{
		index: uint64(image.Position.Sequence), term: uint64(image.Position.ControllerEpoch), image: image,
		conf: &pb.ConfState{Voters: []uint64{file.id.raftID()}}, members: map[int32]member{cfg.ID: {identity: file.id}},
	}
	for _, v := range members {
		// The leader puts a learner's real directory id in once it answers.
		m := member{identity{Node: v.ID}, v.Address}
		if v.ID == cfg.ID {
			m.identity = file.id
		} else {
			first.conf.Learners = append(first.conf.Learners, m.raftID())
		}
		first.members[v.ID] = m
	}
	return file.rewrite(&pb.Message{Snapshot: first.snapshot(), Term: new(first.term), Commit: new(first.index)})
}

// dropPreRecovery drops what a controller from before the last recovery asks of this one.
// Its answers still count, since that is how it is brought up to date.
func (s *Store) dropPreRecovery(e envelope) []*pb.Message {
	if e.recoveryEpoch >= s.Image().RecoveryEpoch() {
		return e.messages
	}
	return slices.DeleteFunc(slices.Clone(e.messages), func(m *pb.Message) bool {
		return m.GetType() != pb.MsgAppResp && m.GetType() != pb.MsgHeartbeatResp
	})
}
