package raft

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/controller/quorum"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// complainAfter is how long a node waits in silence for the other first voters.
const complainAfter = 5 * time.Second

// greeting is what a controller says about itself.
type greeting struct {
	identity
	// Founded says that it holds a cluster's log.
	Founded bool `json:"founded"`
	// Veteran says that it held one before, holds a cluster's partitions, or has a Caller.
	Veteran bool `json:"veteran"`
	// Caller is a node of an existing cluster that takes it for its controller.
	Caller string `json:"caller,omitempty"`
	// Listening says that such a node may yet call.
	Listening bool `json:"listening,omitempty"`
	// MaxLevel is the highest cluster level that it knows. Releases of level 1 leave it out.
	MaxLevel    int16   `json:"maxLevel,omitempty"`
	Seeded      bool    `json:"seeded"`
	ClusterID   string  `json:"clusterId"`
	FirstVoters []int32 `json:"firstVoters"`
}

// Seed makes the next start of the first voters found their cluster from image,
// keeping its id. It needs to be done in one voter's metadata directory only.
func Seed(fsys vfs.FS, metadataDir string, image *metadata.Image) error {
	folder := filepath.Join(metadataDir, Folder)
	if image.ClusterID == "" {
		return errors.New("the metadata holds no cluster")
	}
	if _, err := fsys.Stat(filepath.Join(folder, logName)); !errors.Is(err, fs.ErrNotExist) {
		return errors.Join(fmt.Errorf("%s already holds a metadata log: only an empty controller can be seeded", folder), err)
	}
	if err := vfs.MkdirDurable(fsys, folder); err != nil {
		return err
	}
	// Positions and broker epochs go on from above all that were used.
	seed := &state{index: 1, term: uint64(image.Position.ControllerEpoch) + 1, conf: &pb.ConfState{}, image: image}
	for b := range image.Brokers() {
		seed.index = max(seed.index, uint64(b.Epoch)+1)
	}
	file := &logFile{fs: fsys, path: filepath.Join(folder, seedName)}
	defer file.close()
	return file.rewrite(&pb.Message{Snapshot: seed.snapshot()})
}

// readSeed returns what Seed left, or nil.
func (s *Store) readSeed() (*state, error) {
	file := &logFile{fs: s.fs, path: s.path(seedName)}
	defer file.close()
	writes, err := file.load()
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file.path, err)
	}
	return restore(writes[0].GetSnapshot())
}

func (s *Store) greeting(ctx context.Context) (greeting, error) {
	g := greeting{identity: s.id, Veteran: s.veteran, Seeded: s.seed != nil, ClusterID: s.clusterID(), FirstVoters: voterIDs(s.firstVoters)}
	g.MaxLevel, g.Listening = metadata.MaxLevel, s.listening()
	if caller := s.caller.Load(); caller != nil {
		g.Veteran, g.Caller = true, *caller
	}
	founded := make(chan bool, 1)
	s.post(func(l *loop) { founded <- l.founded() })
	var err error
	g.Founded, err = receive(ctx, s, founded)
	return g, err
}

func voterIDs(voters []config.Voter) []int32 {
	var ids []int32
	for _, v := range voters {
		ids = append(ids, v.ID)
	}
	return ids
}

// greet asks the controller at an address who it is.
func (s *Store) greet(ctx context.Context, id int32, address string) (g greeting, err error) {
	if id == s.id.Node {
		return s.greeting(ctx)
	}
	if err = s.call(ctx, address, keyGreet, struct{}{}, &g); err != nil {
		return g, fmt.Errorf("controller %d does not answer at %s: %w", id, address, err)
	}
	if g.Node != id {
		return g, fmt.Errorf("the controller at %s is node %d, not %d", address, g.Node, id)
	}
	return g, nil
}

// call makes one request on a connection of its own.
func (s *Store) call(ctx context.Context, address string, key int16, request, reply any) error {
	ctx, cancel := context.WithTimeout(ctx, s.config.Quorum.RequestTimeout)
	defer cancel()
	client, err := s.dialer.Dial(ctx, address)
	if err != nil {
		return err
	}
	defer client.Close()
	return wire.CallJSON(ctx, client, key, request, reply)
}

// seekCluster runs on a first voter until it holds a log. It founds the cluster
// if it is the one to do so; the others get the first snapshot from Raft.
func (s *Store) seekCluster(ctx context.Context) {
	if s.seed == nil && s.applied.Load().index == 0 && !quorum.Sleep(ctx, time.Until(s.listenUntil)) {
		return
	}
	start, complained := time.Now(), false
	for s.applied.Load().index == 0 {
		err := s.tryFounding(ctx)
		if s.veteran && s.seed == nil && s.alone() && !s.calledByMember.Load() {
			s.stop(fmt.Errorf("metadata log %s: %w", s.path(logName), errLogMissing))
		}
		if err != nil && !complained && time.Since(start) > complainAfter {
			complained = true
			s.logger.Warn("This controller has no metadata yet. A new cluster starts once all of its first voters run with empty disks.", "waiting", err)
		}
		select {
		case <-time.After(quorum.Backoff(start)):
		case <-s.hasLog:
			return
		case <-ctx.Done():
			return
		}
	}
}

func (s *Store) tryFounding(ctx context.Context) error {
	var greetings []greeting
	for _, v := range s.firstVoters {
		g, err := s.greet(ctx, v.ID, v.Address)
		if err != nil {
			return err
		}
		greetings = append(greetings, g)
	}
	founder, err := chooseFounder(greetings)
	if err != nil || founder != s.id.Node {
		return err
	}
	first := s.firstState(greetings)
	if i := slices.IndexFunc(greetings, func(g greeting) bool { return g.knownLevel() < first.image.Level() }); i >= 0 {
		return fmt.Errorf("the release of controller %d lacks cluster level %d: upgrade it", greetings[i].Node, first.image.Level())
	}
	return s.onLoop(ctx, func(l *loop) error {
		if l.founded() {
			return nil
		}
		s.logger.Info(fmt.Sprintf("Cluster %s was founded by controllers %v.", first.image.ClusterID, voterIDs(s.firstVoters)), event.Controller.Attr())
		return l.install(first)
	})
}

// chooseFounder takes the greetings of all first voters, by id. The founder is
// the first that holds a seed, or else the first.
func chooseFounder(greetings []greeting) (int32, error) {
	founder := greetings[max(0, slices.IndexFunc(greetings, func(g greeting) bool { return g.Seeded }))]
	clusterID := founder.ClusterID
	for _, g := range greetings {
		switch {
		case g.Founded:
			return 0, fmt.Errorf("controller %d belongs to cluster %s, whose active controller has yet to take this one in", g.Node, g.ClusterID)
		case g.Caller != "" && !founder.Seeded:
			return 0, fmt.Errorf("%s has called controller %d: start that cluster's other controllers, or restore its metadata; "+
				"to found a new cluster, stop all of its nodes and restart this controller", g.Caller, g.Node)
		case g.Listening && !founder.Seeded:
			return 0, fmt.Errorf("controller %d still listens for nodes of an existing cluster", g.Node)
		case g.Veteran && !founder.Seeded:
			return 0, fmt.Errorf("node %d holds data of an earlier cluster: bring that cluster's metadata back, or run `tidemark controllers recover`", g.Node)
		case conflict(g.ClusterID, clusterID):
			return 0, fmt.Errorf("node %d expects cluster %s, and another expects %s", g.Node, g.ClusterID, clusterID)
		case len(g.FirstVoters) > 0 && !slices.Equal(g.FirstVoters, founder.FirstVoters):
			return 0, fmt.Errorf("nodes %d and %d name different first voters, %v and %v", founder.Node, g.Node, founder.FirstVoters, g.FirstVoters)
		case g.ClusterID != "":
			clusterID = g.ClusterID
		}
	}
	return founder.Node, nil
}

// firstState returns the snapshot that a new cluster's log begins with.
func (s *Store) firstState(greetings []greeting) *state {
	cluster := &metadata.ClusterRecord{ID: metadata.NewClusterID()}
	first := &state{index: 1, term: 1, conf: &pb.ConfState{}, members: map[int32]member{}, foundingLevel: metadata.MaxLevel}
	_, _ = rand.Read(first.foundingID[:]) // Never fails.
	for i, g := range greetings {
		first.foundingLevel = min(first.foundingLevel, g.knownLevel())
		first.members[g.Node] = member{identity: g.identity, Address: s.firstVoters[i].Address}
		first.conf.Voters = append(first.conf.Voters, g.raftID())
		if g.ClusterID != "" {
			cluster.ID = g.ClusterID
		}
	}
	first.image, _ = metadata.Empty().Apply([]metadata.Record{cluster})
	if s.seed != nil {
		first.index, first.term, first.image = s.seed.index, s.seed.term, s.seed.image
	}
	return first
}
