package node

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/controller/raft"
	"github.com/tidemark-log/tidemark/internal/controller/recovery"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// ErrNothingToRecover is why a cluster whose controller works is left alone.
var ErrNothingToRecover = errors.New("there is nothing to recover")

// RecoveryOptions say where else metadata may be found.
type RecoveryOptions struct {
	// Brokers are addresses of inter-broker listeners.
	Brokers []string
	// Copies are paths of brokers' copies of the metadata.
	Copies []string
}

// Recovery is a plan to rebuild a cluster's metadata, on the node whose settings made it.
type Recovery struct {
	*recovery.Plan
	*survey
	// Controllers are the members of the new quorum. With ZooKeeper there are none.
	Controllers []config.Voter
}

// PlanRecovery gathers the metadata that this node's disks and the running nodes
// have, and changes nothing.
func PlanRecovery(ctx context.Context, opts Options, where RecoveryOptions) (*Recovery, error) {
	cfg := opts.Config
	if !cfg.Controller {
		return nil, fmt.Errorf("node %d is no controller: give the settings of one, on its machine", cfg.ID)
	}
	s, err := newSurvey(opts)
	if err != nil {
		return nil, err
	}
	r := &Recovery{survey: s}
	if err := r.readFiles(where.Copies); err != nil {
		return nil, err
	}
	if err := r.readStore(ctx); err != nil {
		return nil, err
	}
	s.asked[s.members[cfg.ID]] = true
	if err := s.askAll(ctx, where.Brokers); err != nil {
		return nil, err
	}
	return r, r.decide()
}

func (r *Recovery) usesZooKeeper() bool { return len(r.node.opts.Config.ZooKeeper.Servers) > 0 }

func (r *Recovery) readFiles(copies []string) error {
	cfg, fsys := r.node.opts.Config, r.node.opts.FS
	for _, path := range copies {
		source, err := recovery.ReadCopy(fsys, path)
		if err != nil {
			return err
		}
		r.add(source)
	}
	if cfg.Broker {
		image, err := recovery.Newest(fsys, cfg.LogDirs)
		r.note(err)
		r.add(recovery.Source{Kind: recovery.Broker, Node: cfg.ID, Image: image})
	}
	return nil
}

func (r *Recovery) readStore(ctx context.Context) error {
	opts := r.node.opts
	if !r.usesZooKeeper() {
		image, members, err := raft.ReadLog(opts.FS, opts.Config)
		if r.note(err); err == nil {
			r.add(recovery.Source{Kind: recovery.Controller, Node: opts.Config.ID, Image: image})
		}
		self := config.Voter{ID: opts.Config.ID}
		if names := opts.Config.ControllerListeners; len(names) > 0 {
			self.Address = statedAddress(opts.Config, names[0])
		}
		r.learn(slices.Concat(opts.Config.Quorum.Voters, []config.Voter{self}, members))
		r.inLogs = members
		return nil
	}
	ensemble, err := Ensemble(opts.Config, opts.Network, opts.Logger)
	if err != nil {
		return err
	}
	found, err := ensemble.Survey(ctx)
	r.note(found.Unreadable)
	r.active = []recovery.Source{{Kind: recovery.ZooKeeper, Node: metadata.NoBroker, Image: found.Image}}
	r.add(r.active[0])
	for _, b := range found.Brokers {
		r.brokers[b.ID] = b
	}
	return err
}

func (r *Recovery) decide() (err error) {
	for _, s := range r.active {
		if s.Serves(r.Sources) {
			return errors.Join(append([]error{fmt.Errorf("%w: %v is at work, and lacks nothing that the brokers which answered have seen", ErrNothingToRecover, s)}, r.Problems...)...)
		}
	}
	if r.Plan, err = recovery.NewPlan(r.Sources); err != nil {
		return errors.Join(append([]error{err}, r.Problems...)...)
	}
	r.noteUnreached(r.Image)
	for _, id := range slices.Sorted(maps.Keys(r.members)) {
		// The settings may name a first voter that has long been removed.
		if len(r.inLogs) == 0 || id == r.node.opts.Config.ID || slices.ContainsFunc(r.inLogs, func(v config.Voter) bool { return v.ID == id }) {
			r.Controllers = append(r.Controllers, config.Voter{ID: id, Address: r.members[id]})
		}
	}
	return r.checkFencing()
}

// checkFencing refuses to leave an old quorum running at level 1, which has no record to fence it by.
func (r *Recovery) checkFencing() error {
	for _, s := range r.Sources {
		if r.Image.Level() < metadata.Level2 && s.Kind == recovery.Controller && s.Node != r.node.opts.Config.ID && s.Image.Level() > 0 {
			return fmt.Errorf("at cluster level 1 an old controller cannot be fenced: stop %v, move its %s folder away, and start it again", s, raft.Folder)
		}
	}
	return nil
}

// Apply stores the new metadata: in ZooKeeper, or as the log of this node, which
// must be stopped. Each broker in Unreached must be among those to go without.
func (r *Recovery) Apply(ctx context.Context, without []int32) error {
	if err := r.Check(without); err != nil {
		return err
	}
	opts := r.node.opts
	if !r.usesZooKeeper() {
		return raft.Recover(opts.FS, opts.Config, r.Image, r.Controllers)
	}
	ensemble, err := Ensemble(opts.Config, opts.Network, opts.Logger)
	if err != nil {
		return err
	}
	return ensemble.Recover(ctx, r.Image)
}

// Check fails if a broker that did not answer, and may have newer metadata, is not among those to go without.
func (r *Recovery) Check(without []int32) error {
	if id, missing := r.missing(without); missing {
		return fmt.Errorf("broker %d did not answer, and may have newer metadata: start it, or give its %s with --copy, or if it is lost, add --without %d",
			id, recovery.CopyFile, id)
	}
	return nil
}
