package zookeeper

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/internal/controller/quorum"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// unreadableDelay lets other brokers try, after this one could not read the metadata.
const unreadableDelay = 3 * time.Second

var errMarkChanged = errors.New("znode " + ownPath + " has changed")

// candidate is a broker that has its znode, and so may become controller.
type candidate struct {
	*Store
	session *session
	cluster cluster
}

// controllerState is what /controller and /controller_epoch held.
type controllerState struct {
	znode
	holder       metadata.Registration
	epoch        int32
	epochVersion int32
}

// runElection watches /controller, and claims it whenever it is free.
func (c candidate) runElection(ctx context.Context) error {
	return watchLoop(ctx, c.session.watch, controllerPath, func(changed <-chan zk.Event) error {
		for {
			current, err := c.readController(ctx)
			if err != nil {
				return err
			}
			c.update(func(v *view) { v.epoch, v.controller = current.epoch, current.holder })
			if !c.claimable(current) && !c.awaitControllerDeath(ctx, current, changed) {
				return nil
			}
			if c.handingOver.Err() != nil {
				return nil
			}
			// A conflict means a lost race, or a won race whose reply was lost. In that case the
			// next read finds that this session owns /controller, and it claims another epoch.
			err = c.claimAndLead(ctx, current)
			if errors.Is(err, errMarkChanged) {
				if c.cluster, err = c.reinspect(ctx); err == nil {
					err = c.claimAndLead(ctx, current)
				}
			}
			if !isConflict(err) {
				return err
			}
			_ = wait.Sleep(ctx, retryDelay/20)
		}
	})
}

// reinspect reads the mark again, which a rise of the cluster level rewrites. After
// any other change the broker has to join anew.
func (c candidate) reinspect(ctx context.Context) (cluster, error) {
	now, err := c.session.inspect(ctx)
	if err == nil && now.id == c.cluster.id && now.mark.Finalized && c.CheckMigration != nil {
		return now, errMoved
	}
	if err == nil && (now.id != c.cluster.id || now.mark.MovedToRaft) {
		err = errMarkChanged
	}
	return now, err
}

// readController reads the epoch first. A claim that is checked against it then cannot
// depose a controller that was elected after the one that was read.
func (c candidate) readController(ctx context.Context) (s controllerState, err error) {
	if s.epoch, s.epochVersion, err = c.session.epoch(ctx); err != nil {
		return s, err
	}
	s.znode, err = c.session.get(ctx, controllerPath)
	s.holder = noController()
	if d, invalid := decode[controllerDocument](s.data); err == nil && invalid == nil {
		var holder brokerZnode
		holder, err = c.session.broker(ctx, d.Broker)
		s.holder = holder.Registration
	}
	return s, err
}

// epoch returns the controller epoch, and the version of its znode.
func (s *session) epoch(ctx context.Context) (epoch, version int32, err error) {
	z, err := s.get(ctx, epochPath)
	if err != nil {
		return 0, 0, err
	}
	if !z.exists() {
		return 0, 0, s.annotate(epochPath, errors.New("it is missing: create it, with a number above every earlier controller's epoch"))
	}
	// Each epoch raises the version, so that serves if the text is invalid.
	written, _ := number(strings.TrimSpace(string(z.data)))
	return max(written, z.Version), z.Version, nil
}

// claimable reports whether /controller is absent, or held only by an earlier term or an
// earlier process of this broker.
func (c candidate) claimable(s controllerState) bool {
	return !s.exists() || s.EphemeralOwner == 0 || s.EphemeralOwner == c.session.conn.SessionID() || s.holder.ID == c.self.ID
}

// awaitControllerDeath waits for /controller to change, or reports true once its holder is known to
// have died, which spares the cluster a session timeout. Only a broker that had a
// session with the holder probes it, so two that cannot reach each other do not depose
// each other in turn.
func (c candidate) awaitControllerDeath(ctx context.Context, s controllerState, changed <-chan zk.Event) bool {
	var probes sync.WaitGroup
	defer probes.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	lost, died := c.lost, make(chan bool, 1)
	for {
		var again <-chan time.Time
		if s.holder.InternalAddress() == "" { // Its own znode is being made again.
			again = time.After(retryDelay)
		}
		select {
		case address := <-lost:
			if holder := s.holder; address != "" && address == holder.InternalAddress() {
				lost = nil // One probe at a time.
				probes.Go(func() { died <- c.died(ctx, holder) })
			}
		case dead := <-died:
			if dead {
				return true
			}
			lost = c.lost
		case <-again:
			if holder, err := c.session.broker(ctx, s.holder.ID); err == nil {
				s.holder = holder.Registration
				c.update(func(v *view) { v.controller = s.holder })
			}
		case <-changed:
			return false
		case <-ctx.Done():
			return false
		}
	}
}

// died probes a process until it answers, or is known to be gone.
func (c candidate) died(ctx context.Context, r metadata.Registration) bool {
	for ; ctx.Err() == nil; _ = wait.Sleep(ctx, retryDelay) {
		if alive, sure := quorum.ProbeBroker(ctx, c.Dialer, r); sure {
			return !alive
		}
	}
	return false
}

// claim takes /controller and sets the epoch in one multi, unless either has changed since s was read.
func (c candidate) claim(ctx context.Context, s controllerState, epoch int32) error {
	ops := []op{{verb: check, path: ownPath, version: c.cluster.markVersion}, {set, epochPath, fmt.Append(nil, epoch), s.epochVersion}}
	if s.exists() {
		ops = append(ops, op{verb: remove, path: controllerPath, version: s.Version})
	}
	document := encode(controllerDocument{Version: 2, Broker: c.self.ID, Timestamp: timestamp(), KRaftEpoch: -1})
	err := c.session.multi(ctx, append(ops, op{verb: createEphemeral, path: controllerPath, data: document})...)
	if failed, ok := errors.AsType[conflict](err); ok && failed.index == 0 {
		return errMarkChanged
	}
	return err
}

// claimAndLead becomes the controller of the next epoch, and runs that term.
func (c candidate) claimAndLead(ctx context.Context, s controllerState) error {
	if err := c.claim(ctx, s, s.epoch+1); err != nil {
		return err
	}
	c.update(func(v *view) { v.epoch, v.controller = s.epoch+1, c.self })

	t := c.newTerm(ctx, s.epoch+1, s.epochVersion+1)
	delay := retryDelay
	if err := t.run(); err != nil {
		delay = unreadableDelay
		c.Logger.Error(fmt.Sprintf("Broker %d cannot be the controller, because it cannot read the metadata. Until one can, nothing in it changes.", c.self.ID),
			event.Controller.Attr(), "broker", c.self.ID, "error", err)
	}
	c.update(func(v *view) { v.controller = noController() })
	if err := t.write(ctx, drop(controllerPath)); err != nil && !isConflict(err) {
		return err
	}
	if !errors.Is(context.Cause(t.ctx), errDeposed) {
		_ = wait.Sleep(ctx, delay)
	}
	return nil
}
