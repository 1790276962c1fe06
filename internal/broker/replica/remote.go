package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
	"github.com/tidemark-log/tidemark/internal/storage/remote"
)

// remoteWorkers is how many partitions of a broker upload, or open their manifests, at once.
const remoteWorkers = 16

// tiering is the broker's use of its bucket (KIP-405). A broker that has none has no tiering.
type tiering struct {
	*remote.Tier
	due, topicDeleted signal
	// Each holds a place for every task of its kind that runs.
	maintaining, restoring, consulting chan struct{}
}

// remoteLog is a leader's log in the bucket, for one leader epoch. Its fields are guarded by the partition's mu.
type remoteLog struct {
	*remote.Log
	// consulting keeps the replica from leading until it has taken what the bucket has beyond its log.
	consulting             bool
	maintaining, restoring bool // a task is running
	failure, restoreFailed error
	restoreEnd             int64 // where the source of an import ends, or -1
	imported               bool
	announced              [2]int64 // the log start and the local start, as last announced
}

func (m *Manager) newTiering(o Options) *tiering {
	settings := func() *config.Remote { return &m.config().Remote }
	if o.Bucket == nil || !settings().Enabled() {
		return nil
	}
	var copyRate, fetchRate throttle
	return &tiering{
		Tier: remote.New(remote.Options{
			Store: o.Bucket, RestoreFrom: o.RestoreBucket, Config: settings, Go: m.tasks.start, Logger: m.logger,
			ThrottleCopy:  copyRate.pace(func() int64 { return settings().CopyRate }),
			ThrottleFetch: fetchRate.pace(func() int64 { return settings().FetchRate }),
		}),
		due: newSignal(), topicDeleted: newSignal(), maintaining: make(chan struct{}, remoteWorkers),
		restoring: make(chan struct{}, remoteWorkers/4), consulting: make(chan struct{}, 4*remoteWorkers),
	}
}

// usesBucket reports whether the partition's leader has anything to do there. The coordinators'
// topics are left out, as their records mean nothing in another cluster.
func (r *localReplica) usesBucket() bool {
	cfg := &r.config.Remote
	return (cfg.Uploaded() || cfg.DeleteOnDisable || cfg.Restore.Adopting()) && !(&metadata.Topic{Name: r.topic}).Internal()
}

// endRemote closes the remote log, unless it still fits the replica's role and settings.
func (p *Partition) endRemote(leads bool) {
	if r := p.remote; r != nil && (!leads || !p.usesBucket() || r.Epoch() != p.state.LeaderEpoch) {
		r.Close()
		p.remote = nil
		p.log.SetUploaded(0, false)
	}
}

// beginRemote gives a replica that is to lead its remote log, if it needs one. It reports whether
// the role must wait.
func (p *Partition) beginRemote() (wait bool) {
	// Blocking damage hides the log's end, and the manifest would be cut to match.
	if v := p.m.view.Load(); p.remote == nil && p.m.tiering != nil && v.level2 && p.usesBucket() && (p.damage == nil || !p.damage.Blocking) {
		r := &remoteLog{Log: p.m.tiering.Lead(p.m.tasks.ctx, v.image.ClusterID, p.epoch, p.log, p), restoreEnd: -1}
		p.remote = r
		r.consulting = p.leader == nil && p.mayTrailBucket() && p.m.tasks.start(func(ctx context.Context) { p.consultBucket(ctx, r) })
		p.m.tiering.due.raise()
	}
	if p.remote == nil {
		return false
	}
	// Until the manifest says that tiering is off, turning it on again brings the deleted records back.
	if m := p.remote.Manifest(); m != nil && m.Tiered != p.config.Remote.Tiered {
		p.m.tiering.due.raise()
	}
	return p.remote.consulting
}

// RemoteState implements remote.Leader.
func (p *Partition) RemoteState() remote.State {
	p.mu.Lock()
	defer p.mu.Unlock()
	return remote.State{Config: p.config, Purged: p.cleaned.byAll, Unclean: p.state.LossEpoch >= 0, LossEpoch: p.state.LossEpoch}
}

// maintainRemotes gives each partition that this broker leads its turns.
func (m *Manager) maintainRemotes(ctx context.Context) {
	t := m.tiering
	for t.due.wait(ctx, t.Interval()) {
		for _, p := range m.all() {
			r := p.takeTurn()
			if r == nil {
				continue
			}
			select {
			case t.maintaining <- struct{}{}:
			case <-ctx.Done():
				return
			}
			m.tasks.start(func(context.Context) {
				defer func() { <-t.maintaining }()
				p.maintainRemote(r)
			})
		}
	}
}

// takeTurn returns the remote log if it is to be maintained now.
func (p *Partition) takeTurn() *remoteLog {
	p.mu.Lock()
	defer p.mu.Unlock()
	r := p.remote
	if r == nil || p.leader == nil {
		return nil
	}
	p.maybeRestore(r)
	if r.maintaining || p.importing() {
		return nil
	}
	r.maintaining = true
	return r
}

func (p *Partition) maintainRemote(r *remoteLog) {
	more, err := r.Maintain()
	p.mu.Lock()
	current, m, cfg := p.remote == r, r.Manifest(), p.config
	if current && m != nil && m.Tiered {
		p.log.SetUploaded(r.Uploaded())
		p.log.FollowStart(m.Start)
		p.maybeRestore(r)
	}
	if current && err != nil && r.failure == nil && !errors.Is(err, remote.ErrFenced) {
		p.logEvent(slog.LevelWarn, event.Disk, "Broker %d cannot bring %s up to date in the bucket, and keeps trying: %v.", p.m.id, p, err)
	}
	r.maintaining, r.failure = false, err
	p.mu.Unlock()
	if current && cfg.Remote.Tiered && m != nil {
		_ = p.log.Retain(time.Now()) // The log remembers a failure.
		p.announceStart(r)
	}
	if more {
		p.m.tiering.due.raise()
	}
}

// announceStart tells followers and readers if either of the log's starts has moved.
func (p *Partition) announceStart(r *remoteLog) {
	p.mu.Lock()
	start, _ := p.logStart()
	now := [2]int64{start, p.log.Start()}
	moved := now != r.announced
	r.announced = now
	p.mu.Unlock()
	if moved {
		p.refresh()
	}
}

// copyFrom returns where an empty follower is to begin: after what it could only delete again.
func (l *leader) copyFrom() int64 {
	if m := l.tieredManifest(); m != nil {
		return max(l.log.Start(), min(m.Next, l.isr.End()))
	}
	return l.log.Start()
}

// remoteStatus returns nil unless the replica leads, or is about to, and uses the bucket.
func (p *Partition) remoteStatus() *status.Remote {
	r, cfg := p.remote, &p.config.Remote
	if !p.usable() || p.state.Leader != p.m.id || !p.usesBucket() || !cfg.Uploaded() && !cfg.Restore.Adopting() {
		return nil
	}
	s := &status.Remote{Start: -1, End: -1, LocalStart: p.log.Start()}
	if r == nil {
		s.Problem = p.noBucket().Error()
		return s
	}
	if m := r.Manifest(); m != nil {
		s.Start, s.End, s.Bytes = m.Start, m.Next, m.Bytes()
	}
	if cfg.Uploaded() && !cfg.CopyDisabled {
		s.PendingBytes, s.PendingSince = r.Pending()
	}
	if err := cmp.Or(r.restoreFailed, r.failure, r.ReadFailure()); err != nil {
		s.Problem = err.Error()
	}
	if cfg.Restore.Adopting() {
		s.RestoreEnd, s.Restored = p.restoreProgress(r)
		s.RestoreFailed = errors.Is(r.restoreFailed, remote.ErrSourceChanged)
	}
	return s
}

// noBucket says why a leader has no remote log.
func (r *localReplica) noBucket() error {
	switch {
	case r.m.tiering == nil:
		return fmt.Errorf("broker %d has no bucket: set %s, and leave %s on", r.m.id, config.RemoteURLKey, config.RemoteSystemKey)
	case !r.m.view.Load().level2:
		return errors.New("the bucket is not used below cluster level 2")
	}
	return errors.New("its leader's log is damaged, or not ready")
}

// cleanDeletedTopics runs on every broker that has a bucket, and acts on the active one with the lowest id.
func (m *Manager) cleanDeletedTopics(ctx context.Context) {
	t := m.tiering
	soon := t.Config().TaskInterval
	for pause, failing := soon, false; t.topicDeleted.wait(ctx, pause); {
		v := m.view.Load()
		if pause = soon; !v.level2 || !firstActive(v.image, m.id) {
			continue
		}
		err := t.CleanDeleted(ctx, topicsOf(v))
		if err == nil {
			pause = max(soon, min(time.Hour, t.Config().DeletedRetention/4))
		} else if !failing && ctx.Err() == nil {
			m.logger.Warn(fmt.Sprintf("Broker %d cannot clean up deleted topics in the bucket, and keeps trying: %v.", m.id, err))
		}
		failing = err != nil
	}
}

func firstActive(image *metadata.Image, id int32) bool {
	for b := range image.Brokers() {
		if b.Active() {
			return b.ID == id
		}
	}
	return false
}

func topicsOf(v *view) remote.Topics {
	return remote.Topics{
		Cluster: v.image.ClusterID, Terms: v.image.TermIDs(), WasDeleted: v.image.WasDeleted,
		Exists: func(id [16]byte) bool { return v.image.TopicByID(id) != nil },
		RestoredFrom: func(id [16]byte) (partitions []remote.Location, adopting bool) {
			for t := range v.image.Topics() {
				from, _ := config.ParseRestore(t.Config[config.RestoreKey]) // It was checked when it was set.
				// A source that is deleted may itself have been restored from that topic.
				if from.TopicID != id && !v.image.WasDeleted(from.TopicID) {
					continue
				}
				adopting = adopting || from.Adopting()
				for index := range t.Partitions() {
					partitions = append(partitions, remote.Location{Cluster: v.image.ClusterID, TopicID: t.ID, Partition: index})
				}
			}
			return partitions, adopting
		},
	}
}
