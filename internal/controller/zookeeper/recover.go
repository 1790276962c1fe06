package zookeeper

import (
	"context"
	"fmt"
	"slices"

	"github.com/tidemark-log/tidemark/internal/controller"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// Survey is what the znodes hold. A controller may have been writing them.
type Survey struct {
	// Image is empty if there is no cluster, or if Unreadable is set.
	Image      *metadata.Image
	Unreadable error
	// Brokers are those that have a session.
	Brokers []metadata.Registration
}

// Survey reads the znodes, and changes nothing.
func (e Ensemble) Survey(ctx context.Context) (found Survey, err error) {
	found.Image = metadata.Empty()
	err = e.withSession(ctx, func(s *session) error {
		c, err := s.inspect(s.ctx)
		if err != nil || c.id == "" {
			return err
		}
		brokers, err := s.brokers(s.ctx)
		for _, b := range brokers {
			found.Brokers = append(found.Brokers, b.Registration)
		}
		if image, unreadable := s.read(c); unreadable != nil {
			found.Unreadable = unreadable
		} else {
			found.Image = image
		}
		return err
	})
	return found, err
}

// read returns the metadata, at the position of the last commit.
func (s *session) read(c cluster) (*metadata.Image, error) {
	epoch, _, err := s.epoch(s.ctx)
	if err != nil {
		return nil, err
	}
	commits, err := s.get(s.ctx, commitsPath)
	if err != nil {
		return nil, err
	}
	at := metadata.Position{ControllerEpoch: int64(epoch)}
	if commits.exists() {
		at.Sequence = int64(commits.Version)
	}
	image, err := (&loader{source: s, logger: s.Logger, validate: controller.CheckSettings}).load(s.ctx, c.id)
	if err != nil {
		return nil, err
	}
	return image.At(at, metadata.NoBroker), nil
}

// Recover replaces the metadata in the znodes with image, whose controller epoch
// must be above any that was used. It deposes the controller, and holds /controller
// meanwhile. If it is cut short, no broker can read the znodes until it is repeated.
func (e Ensemble) Recover(ctx context.Context, image *metadata.Image) error {
	return e.withSession(ctx, func(s *session) error {
		t, err := s.claimForRecovery(image)
		if err != nil {
			return err
		}
		defer t.end(errResigned)
		if err := s.restrict(t.ctx); err != nil {
			return err
		}
		if err := t.clear(); err != nil {
			return err
		}
		if err := s.closeRecords(t.ctx, image); err != nil {
			return err
		}
		blank, _ := metadata.Empty().Apply([]metadata.Record{&metadata.ProducerIDsRecord{Next: image.NextProducerID}})
		t.planner.present = map[string]bool{}
		w := t.planner.writes(blank, image, metadata.Diff(blank, image), image.Snapshot())
		ids := op{verb: create, path: producerIDsPath, data: encode(describeProducerIDs(image.NextProducerID, image.NextProducerID, metadata.NoBroker))}
		for _, ops := range t.planner.pack(t.planner.resolve(slices.Concat(w.prepare, w.commit)), []op{ids, drop(controllerPath)}, nil) {
			if err := t.write(t.ctx, ops...); err != nil {
				return err
			}
		}
		return nil
	})
}

// claimForRecovery deposes the controller, and begins a term of no broker in the image's epoch.
func (s *session) claimForRecovery(image *metadata.Image) (*term, error) {
	c, err := s.inspect(s.ctx)
	if err == nil && c.id == "" {
		c.id, err = image.ClusterID, s.found(s.ctx, image.ClusterID, image.Level())
	}
	switch {
	case err != nil:
		return nil, err
	case c.id != image.ClusterID || c.mark.MovedToRaft:
		return nil, fmt.Errorf("ZooKeeper at %s holds another cluster than %s, or one that has moved to Raft: correct zookeeper.connect", s.Ensemble, image.ClusterID)
	}
	store := &Store{Options: Options{Ensemble: s.Ensemble}, self: noController()}
	tool := candidate{store, s, c}
	current, err := tool.readController(s.ctx)
	if err != nil {
		return nil, err
	}
	epoch := max(current.epoch+1, int32(image.Position.ControllerEpoch))
	if err := tool.claim(s.ctx, current, epoch); err != nil {
		return nil, fmt.Errorf("the controller could not be deposed; try again: %w", err)
	}
	return tool.newTerm(s.ctx, epoch, current.epochVersion+1), nil
}

// clear removes the metadata, and the requests that were made of it. The producer
// ids go first: without them no controller takes the rest for the whole.
func (t *term) clear() error {
	roots := []string{producerIDsPath, reassignPath, electionPath}
	for _, parent := range []string{deletionsPath, topicsPath, topicConfigsPath, brokerConfigsPath, recordsPath} {
		names, err := t.session.children(t.ctx, parent)
		if err != nil {
			return err
		}
		for _, name := range names {
			roots = append(roots, parent+"/"+name)
		}
	}
	for _, root := range roots {
		if err := t.removeTree(root); err != nil {
			return err
		}
	}
	return nil
}
