package raft

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/controller/migration"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// migrationPoll is how often a voter that waits for a move greets the others.
const migrationPoll = 250 * time.Millisecond

// Source is the ZooKeeper from which a running cluster moves to this quorum.
type Source interface {
	// Watch calls seen with the cluster's metadata, and again, with all that was ever
	// committed, once the move is finalized. It returns then, or on a failure.
	Watch(ctx context.Context, seen func(*metadata.Image, migration.Source)) error
}

// sourceState is what a voter last saw of its Source. The image is nil unless it is final.
type sourceState struct {
	migration.Source
	image *metadata.Image
}

func (g nodeInfo) voter() migration.Voter {
	return migration.Voter{
		ID: g.Node, Directory: metadata.FormatID(g.Directory), Voters: g.FirstVoters, Source: g.Source, Reaches: g.ReachesVoters, Founded: g.Founded,
	}
}

// migrate takes the place of bootstrap on a voter that a cluster moves to.
func (s *Store) migrate(ctx context.Context) {
	if s.applied.Load().index > 0 {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	changed := make(chan struct{}, 1)
	s.wg.Go(func() { s.watchSource(ctx, changed) })
	start, warned := time.Now(), false
	for {
		if err := s.tryMigration(ctx); err == nil {
			start, warned = time.Now(), false
		} else if !warned && time.Since(start) > bootstrapWarnAfter {
			warned = true
			s.logger.Warn("This controller cannot take over from ZooKeeper yet.", "waiting", err)
		}
		select {
		case <-changed:
		case <-time.After(migrationPoll):
		case <-s.hasLog:
			return
		case <-ctx.Done():
			return
		}
	}
}

func (s *Store) watchSource(ctx context.Context, changed chan<- struct{}) {
	for {
		err := s.source.Watch(ctx, func(image *metadata.Image, source migration.Source) {
			seen := &sourceState{Source: source}
			if source.Finalized {
				seen.image = image
			} else {
				s.logger.Info(fmt.Sprintf("This controller has read cluster %s from ZooKeeper, and waits for `tidemark migrate-to-raft`.", image.ClusterID), event.Controller.Attr())
			}
			s.sourceState.Store(seen)
			select {
			case changed <- struct{}{}:
			default:
			}
		})
		if err == nil || ctx.Err() != nil {
			return
		}
		s.sourceState.Store(nil)
		s.logger.Warn("This controller cannot read the cluster from ZooKeeper, and will try again.", "error", err)
		if wait.Sleep(ctx, time.Second) != nil {
			return
		}
	}
}

func (s *Store) tryMigration(ctx context.Context) error {
	var infos []nodeInfo
	var voters []migration.Voter
	for _, v := range s.firstVoters {
		g, err := s.askNodeInfo(ctx, v.ID, v.Address)
		if err != nil {
			s.reachesVoters.Store(false)
			return err
		}
		infos, voters = append(infos, g), append(voters, g.voter())
	}
	s.reachesVoters.Store(true)
	seen := s.sourceState.Load()
	if seen == nil {
		return nil // watchSource says why.
	}
	if founds, err := migration.Founds(s.id.Node, seen.Source, voters); !founds {
		return err
	}
	first, seed := s.firstState(infos), seedState(seen.image)
	first.index, first.term, first.image = seed.index, seed.term, seed.image
	return s.onLoop(ctx, func(l *loop) error {
		if l.founded() {
			return nil
		}
		s.logger.Info(fmt.Sprintf("Cluster %s has moved from ZooKeeper to controllers %v.", seen.ClusterID, voterIDs(s.firstVoters)), event.Controller.Attr())
		return l.install(first)
	})
}

// describeMigration adds what a voter that a cluster moves to says about itself.
func (s *Store) describeMigration(g *nodeInfo) {
	if s.source == nil {
		return
	}
	// This keeps a first voter that lacks the migration's settings from founding an empty cluster.
	g.HadCluster, g.ReachesVoters = true, s.reachesVoters.Load()
	if seen := s.sourceState.Load(); seen != nil && !conflict(seen.ClusterID, s.expected) {
		g.Source = seen.ClusterID
	}
}

// CheckMigration returns a broker's report on the voters that its cluster is to move to.
func CheckMigration(ctx context.Context, dialer wire.Dialer, quorum config.Quorum, clusterID string) migration.Report {
	report := migration.Report{Voters: voterIDs(quorum.Voters)}
	slices.Sort(report.Voters)
	voters := make([]migration.Voter, len(quorum.Voters))
	for _, v := range quorum.Voters {
		g, err := greet(ctx, dialer, v.Address, quorum.RequestTimeout)
		if err == nil && g.Node != v.ID {
			err = fmt.Errorf("controller %d answers there", g.Node)
		}
		if err != nil {
			report.Problem = fmt.Sprintf("controller %d cannot be reached at %s: %v", v.ID, v.Address, err)
			return report
		}
		voters[slices.Index(report.Voters, v.ID)] = g.voter()
	}
	for _, v := range voters {
		report.Directories = append(report.Directories, v.Directory)
	}
	if err := migration.CheckVoters(clusterID, voters); err != nil {
		report.Problem = err.Error()
	}
	return report
}

func greet(ctx context.Context, dialer wire.Dialer, address string, timeout time.Duration) (g nodeInfo, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	peer := wire.NewPeer(dialer, address)
	defer peer.Close()
	err = wire.CallJSON(ctx, peer, apikey.GreetController, struct{}{}, &g)
	return g, err
}
