package zookeeper

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/tidemark-log/tidemark/internal/base/event"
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

// seat is what /controller and /controller_epoch held.
type seat struct {
	znode
	holder       metadata.Registration
	epoch        int32
	epochVersion int32
}

// stand watches the seat, and takes it whenever it is free.
func (c candidate) stand(ctx context.Context) error {
	return follow(ctx, c.session.watch, controllerPath, func(changed <-chan zk.Event) error {
		for {
			seat, err := c.readSeat(ctx)
			if err != nil {
				return err
			}
			c.update(func(v *view) { v.epoch, v.controller = seat.epoch, seat.holder })
			if !c.free(seat) && !c.outlive(ctx, seat, changed) {
				return nil
			}
			if c.retiring.Err() != nil {
				return nil
			}
			// A conflict is a race lost, or one won whose reply was lost. Then the
			// next look finds this session seated, and it takes another epoch.
			err = c.serve(ctx, seat)
			if errors.Is(err, errMarkChanged) {
				if c.cluster, err = c.reinspect(ctx); err == nil {
					err = c.serve(ctx, seat)
				}
			}
			if !isConflict(err) {
				return err
			}
			quorum.Sleep(ctx, retryDelay/20)
		}
	})
}

// reinspect reads the mark again, which a rise of the cluster level rewrites. After
// any other change the broker has to join anew.
func (c candidate) reinspect(ctx context.Context) (cluster, error) {
	now, err := c.session.inspect(ctx)
	if err == nil && (now.id != c.cluster.id || now.mark.MovedToRaft) {
		err = errMarkChanged
	}
	return now, err
}

// readSeat reads the epoch first. A claim that is checked against it can then
// unseat nobody who came after the holder that was seen.
func (c candidate) readSeat(ctx context.Context) (s seat, err error) {
	if s.epoch, s.epochVersion, err = c.session.epoch(ctx); err != nil {
		return s, err
	}
	s.znode, err = c.session.get(ctx, controllerPath)
	s.holder = nobody()
	if d, invalid := decode[controllerDocument](s.data); err == nil && invalid == nil {
		var holder enlisted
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
		return 0, 0, s.about(epochPath, errors.New("it is missing: create it, with a number above every earlier controller's epoch"))
	}
	// Each epoch raises the version, which so stands in for text that is spoilt.
	written, _ := number(strings.TrimSpace(string(z.data)))
	return max(written, z.Version), z.Version, nil
}

// free reports whether nobody sits there, or nobody but an earlier term or an
// earlier process of this broker.
func (c candidate) free(s seat) bool {
	return !s.exists() || s.EphemeralOwner == 0 || s.EphemeralOwner == c.session.conn.SessionID() || s.holder.ID == c.self.ID
}

// outlive waits for the seat to change, or reports true once its holder is known
// to have died, which spares the cluster a session timeout. Only a broker that
// had been in touch with the holder suspects it, so two that cannot reach each
// other do not unseat each other in turn.
func (c candidate) outlive(ctx context.Context, s seat, changed <-chan zk.Event) bool {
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
	for ; ctx.Err() == nil; quorum.Sleep(ctx, retryDelay) {
		if lives, sure := quorum.Lives(ctx, c.Dialer, r); sure {
			return !lives
		}
	}
	return false
}

// serve claims the seat and the next epoch in one multi, and runs that term.
func (c candidate) serve(ctx context.Context, s seat) error {
	ops := []op{{verb: check, path: ownPath, version: c.cluster.markVersion}, {set, epochPath, strconv.AppendInt(nil, int64(s.epoch)+1, 10), s.epochVersion}}
	if s.exists() {
		ops = append(ops, op{verb: remove, path: controllerPath, version: s.Version})
	}
	claim := encode(controllerDocument{Version: 2, Broker: c.self.ID, Timestamp: timestamp(), KRaftEpoch: -1})
	if err := c.session.multi(ctx, append(ops, op{verb: createEphemeral, path: controllerPath, data: claim})...); err != nil {
		if failed, ok := errors.AsType[conflict](err); ok && failed.index == 0 {
			return errMarkChanged
		}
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
	c.update(func(v *view) { v.controller = nobody() })
	if err := t.write(ctx, drop(controllerPath)); err != nil && !isConflict(err) {
		return err
	}
	if !errors.Is(context.Cause(t.ctx), errUnseated) {
		quorum.Sleep(ctx, delay)
	}
	return nil
}
