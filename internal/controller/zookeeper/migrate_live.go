package zookeeper

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/internal/controller/migration"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// reportInterval is how often a broker that is prepared for a move checks the voters.
const reportInterval = 500 * time.Millisecond

// errMoved ends the work of a Store whose broker was prepared for the move.
var errMoved = errors.New("the cluster has moved to Raft")

// reportOnVoters keeps the broker's migration.Report in its znode.
func (s *Store) reportOnVoters(ctx context.Context, session *session, clusterID string) error {
	for {
		report := s.CheckMigration(ctx, clusterID)
		own, err := session.broker(ctx, s.self.ID)
		if err == nil && own.exists() && own.EphemeralOwner == session.conn.SessionID() && !reflect.DeepEqual(own.report, &report) {
			document := describeBroker(s.self)
			document.Process.Migration = &report
			err = session.multi(ctx, op{set, idPath(s.self.ID), encode(document), own.Version})
		}
		if err != nil && !isConflict(err) {
			return err
		}
		if err := wait.Sleep(ctx, reportInterval); err != nil {
			return err
		}
	}
}

// Watch implements raft.Source. It writes nothing.
func (e Ensemble) Watch(ctx context.Context, seen func(*metadata.Image, migration.Source)) error {
	err := e.withSession(ctx, func(s *session) error {
		return watchLoop(s.ctx, s.watch, ownPath, func(<-chan zk.Event) error {
			// inspect syncs first, so a server that shows the mark has every earlier write.
			c, image, err := s.readCluster()
			if err != nil {
				return err
			}
			seen(image, migration.Source{ClusterID: image.ClusterID, Finalized: c.mark.Finalized, Directories: c.mark.Directories})
			if c.mark.Finalized {
				return errMoved
			}
			return nil
		})
	})
	if errors.Is(err, errMoved) {
		return nil
	}
	return err
}

func (s *session) readCluster() (cluster, *metadata.Image, error) {
	c, err := s.inspect(s.ctx)
	if err != nil {
		return c, nil, err
	}
	switch {
	case c.id == "":
		return c, nil, fmt.Errorf("ZooKeeper at %s holds no cluster: check the chroot", s.Ensemble)
	case c.mark.MovedToRaft && !c.mark.Finalized:
		return c, nil, fmt.Errorf("cluster %s was moved to Raft while it was stopped: start its nodes without the ZooKeeper settings", c.id)
	}
	image, err := s.read(c)
	return c, image, err
}

// ErrNotReady wraps the reasons for which a move cannot be finalized yet.
var ErrNotReady = errors.New("the cluster is not ready to move to Raft")

// Finalize ends the use of the znodes by a running cluster, unless dryRun is set, and returns
// the metadata as it was a moment before. It may be repeated.
func (e Ensemble) Finalize(ctx context.Context, dryRun bool) (image *metadata.Image, err error) {
	err = e.withSession(ctx, func(s *session) (err error) {
		for {
			var c cluster
			if c, image, err = s.readCluster(); err != nil || c.mark.Finalized {
				return err
			}
			var report *migration.Report
			if report, err = s.checkBrokers(c, image); err != nil || dryRun {
				return err
			}
			// A conflict is an election, or this very multi with its reply lost.
			if err = s.fence(c, report.Directories); !isConflict(err) {
				return err
			}
		}
	})
	return image, err
}

// checkBrokers returns the report on which all running brokers agree.
func (s *session) checkBrokers(c cluster, image *metadata.Image) (*migration.Report, error) {
	running, err := s.brokers(s.ctx)
	if err != nil {
		return nil, err
	}
	var brokers []migration.Broker
	for _, b := range running {
		brokers = append(brokers, migration.Broker{ID: b.ID, Running: true, Report: b.report})
	}
	for b := range image.Brokers() {
		if !slices.ContainsFunc(running, func(z brokerZnode) bool { return z.ID == b.ID }) {
			brokers = append(brokers, migration.Broker{ID: b.ID})
		}
	}
	if err := migration.CheckFinalize(c.mark.Version, brokers); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNotReady, err)
	}
	return running[0].report, nil
}

// fence marks the znodes as moved. The new epoch fails every later write of the controller,
// the mark fails every claim, and the loss of /controller tells the brokers at once.
func (s *session) fence(c cluster, directories []string) error {
	epoch, version, err := s.epoch(s.ctx)
	if err != nil {
		return err
	}
	holder, err := s.get(s.ctx, controllerPath)
	if err != nil {
		return err
	}
	ops := []op{
		{set, epochPath, fmt.Append(nil, epoch+1), version},
		{set, ownPath, encode(markDocument{Version: c.mark.Version, MovedToRaft: true, Finalized: true, Directories: directories}), c.markVersion},
	}
	if holder.exists() {
		ops = append(ops, drop(controllerPath))
	}
	return s.multi(s.ctx, ops...)
}
