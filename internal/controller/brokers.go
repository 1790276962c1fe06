package controller

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// registered returns the broker, if the epoch is that of its registration.
func (d *decision) registered(id int32, epoch int64) (metadata.Broker, error) {
	b := d.image().Broker(id)
	if b == nil || b.Epoch != epoch {
		return metadata.Broker{}, errcode.New(kerr.StaleBrokerEpoch, "Broker %d is not registered with epoch %d.", id, epoch)
	}
	return *b, nil
}

func (e Register) decide(d *decision) (any, error) {
	old := d.image().Broker(e.ID)
	if err := e.check(d.image(), old); err != nil {
		return nil, err
	}
	if old != nil && old.Incarnation == e.Incarnation {
		if again := *old; !slices.Equal(old.Endpoints, e.Endpoints) {
			again.Endpoints = e.Endpoints
			d.write(&metadata.BrokerRecord{Broker: again})
		}
		return Registered{old.Epoch}, nil
	}

	b := metadata.Broker{Registration: e.Registration, Epoch: e.Epoch, Fenced: true}
	if old == nil {
		d.noteBroker(slog.LevelInfo, e.ID, "joined the cluster.")
	} else {
		b.Epoch = max(b.Epoch, old.Epoch+1)
		d.handleRestart(e, old)
	}
	d.applyStatedMinISR(e.Registration, old)
	// The registration comes last. If the steps before it are cut short, the
	// broker tries again and is judged by the same evidence.
	d.write(&metadata.BrokerRecord{Broker: b})
	return Registered{b.Epoch}, nil
}

func (e Register) check(image *metadata.Image, old *metadata.Broker) error {
	switch level := image.Level(); {
	case e.ID < 0:
		return errcode.New(kerr.InvalidRegistration, "A broker's id cannot be negative, but is %d.", e.ID)
	case e.ClusterID != "" && e.ClusterID != image.ClusterID:
		return errcode.New(kerr.InconsistentClusterID,
			"The data of broker %d belongs to cluster %s, but this is cluster %s. Check log.dirs and the addresses of the controllers.", e.ID, e.ClusterID, image.ClusterID)
	case e.MaxLevel < level:
		return errcode.New(kerr.UnsupportedVersion,
			"The cluster runs at %s %d, but the release of broker %d knows only %d. Upgrade the broker.", metadata.LevelFeature, level, e.ID, e.MaxLevel)
	case old != nil && old.Incarnation != e.Incarnation && !old.Fenced:
		return errcode.New(kerr.DuplicateBrokerRegistration,
			"Another live broker, at %s, is registered with id %d. Give each node a node.id of its own.", old.InternalAddress(), e.ID)
	}
	return nil
}

// handleRestart decides which of a restarted broker's replicas stay in the ISR or the ELR.
func (d *decision) handleRestart(e Register, old *metadata.Broker) {
	r := newRestart(e, old)
	level, how := slog.LevelInfo, "restarted after a clean stop"
	switch absent := r.absentPaths(); {
	case len(absent) > 0:
		level, how = slog.LevelWarn, "restarted without the log directory that it had at "+strings.Join(absent, " and ")
	case r.mayHaveLostRecords():
		level, how = slog.LevelWarn, "restarted after a crash, which may have cost it unflushed records"
	case e.CleanEpoch != old.Epoch:
		level, how = slog.LevelWarn, "restarted after a crash, with every record that it had acknowledged"
	}
	d.noteBroker(level, e.ID, "%s.", how)
	d.changeAll(fmt.Sprintf("broker %d %s", e.ID, how), hasReplicaOn(e.ID), r.reviewReplica)
}

func (e Unfence) decide(d *decision) (any, error) {
	b, err := d.registered(e.Broker, e.Epoch)
	if err != nil || !b.Fenced {
		return nil, err
	}
	b.Fenced = false
	d.write(&metadata.BrokerRecord{Broker: b})
	d.noteBroker(slog.LevelInfo, b.ID, "is alive and has the latest metadata.")
	d.reconcileAll(fmt.Sprintf("broker %d is back", b.ID), leaderless)
	return nil, nil
}

func (e Fence) decide(d *decision) (any, error) {
	b, err := d.registered(e.Broker, e.Epoch)
	if err != nil || b.Fenced {
		return nil, err
	}
	b.Fenced = true
	d.write(&metadata.BrokerRecord{Broker: b})
	level := slog.LevelWarn
	if b.ShuttingDown {
		level = slog.LevelInfo
	}
	d.noteBroker(level, b.ID, "was fenced: %s.", e.Reason)
	d.reconcileAll(fmt.Sprintf("broker %d was fenced (%s)", b.ID, e.Reason), hasReplicaOn(b.ID))
	return nil, nil
}

func (e Shutdown) decide(d *decision) (any, error) {
	b, err := d.registered(e.Broker, e.Epoch)
	if err != nil || b.ShuttingDown {
		return nil, err
	}
	b.ShuttingDown = true
	d.write(&metadata.BrokerRecord{Broker: b})
	d.noteBroker(slog.LevelInfo, b.ID, "is shutting down, and hands its partitions over.")
	d.reconcileAll(fmt.Sprintf("broker %d is shutting down", b.ID), hasReplicaOn(b.ID))
	return nil, nil
}

// unregister, unlike Kafka's, refuses while that would orphan replicas.
func (d *decision) unregister(req *kmsg.UnregisterBrokerRequest) kmsg.Response {
	var err error
	switch b, held := d.image().Broker(req.BrokerID), d.image().NumReplicas(req.BrokerID); {
	case b == nil:
		err = d.unlessResent(errcode.New(kerr.BrokerIDNotRegistered, "Broker ID %d is not currently registered", req.BrokerID))
	case held > 0:
		err = errcode.New(kerr.InvalidRequest,
			"Broker %d still holds %d replicas. Move them first, with: tidemark decommission %d", b.ID, held, b.ID)
	default:
		// Its settings stay, so a cordon holds if it is still running and registers again.
		d.write(&metadata.RemoveBrokerRecord{ID: b.ID})
		d.noteBroker(slog.LevelInfo, b.ID, "was unregistered by an operator.")
	}
	return &kmsg.UnregisterBrokerResponse{ErrorCode: errcode.Of(err), ErrorMessage: errcode.Message(err)}
}
