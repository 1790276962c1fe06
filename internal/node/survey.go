package node

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/controller/recovery"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

const (
	surveyDialTimeout = 5 * time.Second
	// dumpTimeout allows for the metadata of a large cluster.
	dumpTimeout = time.Minute
)

// survey gathers the metadata that the nodes of a cluster have. It needs no
// controller, and logs in as the node whose settings it is given.
type survey struct {
	// Sources is all the metadata that was found.
	Sources []recovery.Source
	// Problems say why some could not be had.
	Problems []error
	// Unreached lists the brokers whose copy is not among the sources.
	Unreached []int32

	node    *Node // It only holds settings and dialers.
	members map[int32]string
	inLogs  []config.Voter // The members that controllers' logs name.
	brokers map[int32]metadata.Registration
	asked   map[string]bool
	active  []recovery.Source // Of controllers that are at work.
	orphans []recovery.Orphan
}

func newSurvey(opts Options) (*survey, error) {
	n := &Node{opts: opts}
	n.image.Store(metadata.Empty())
	n.api.Image, n.end = n.image.Load, func(error) {} // A dialer that would end a node also returns the error.
	return &survey{node: n, members: map[int32]string{}, brokers: map[int32]metadata.Registration{}, asked: map[string]bool{}}, n.secure()
}

// askAll asks the given brokers and the known nodes, and any that those name in turn.
func (s *survey) askAll(ctx context.Context, brokers []string) error {
	for targets := s.targets(brokers); len(targets) > 0; targets = s.targets(nil) {
		s.ask(ctx, targets)
	}
	slices.SortFunc(s.Sources, func(a, b recovery.Source) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Node, b.Node))
	})
	return ctx.Err()
}

func (s *survey) noteUnreached(image *metadata.Image) {
	for b := range image.Brokers() {
		if s.find(recovery.Broker, b.ID) < 0 {
			s.Unreached = append(s.Unreached, b.ID)
		}
	}
}

// missing returns a broker that did not answer, and is not among those to go without.
func (s *survey) missing(without []int32) (id int32, found bool) {
	for _, id := range s.Unreached {
		if !slices.Contains(without, id) {
			return id, true
		}
	}
	return 0, false
}

func (s *survey) note(problem error) {
	if problem != nil {
		s.Problems = append(s.Problems, problem)
	}
}

// learn keeps the first address that it is given for each controller.
func (s *survey) learn(members []config.Voter) {
	for _, m := range members {
		s.members[m.ID] = cmp.Or(s.members[m.ID], m.Address)
	}
}

// add keeps the newest source of each node and kind, and each broker's latest address.
func (s *survey) add(source recovery.Source) {
	if i := s.find(source.Kind, source.Node); i < 0 {
		s.Sources = append(s.Sources, source)
	} else if source.Image.Position.Compare(s.Sources[i].Image.Position) > 0 {
		s.Sources[i] = source
	}
	for b := range source.Image.Brokers() {
		if _, known := s.brokers[b.ID]; !known || source.Kind == recovery.Broker && s.find(recovery.Broker, b.ID) < 0 {
			s.brokers[b.ID] = b.Registration
		}
	}
}

func (s *survey) find(kind recovery.Kind, node int32) int {
	return slices.IndexFunc(s.Sources, func(found recovery.Source) bool { return found.Kind == kind && found.Node == node })
}

// target is a listener at which a node may be.
type target struct {
	address string
	dialer  wire.Dialer
}

// targets returns those that are yet to be asked.
func (s *survey) targets(brokers []string) (targets []target) {
	n, cfg := s.node, s.node.opts.Config
	want := func(address string, dialer wire.Dialer) {
		if address != "" && !s.asked[address] {
			s.asked[address] = true
			targets = append(targets, target{address, dialer})
		}
	}
	listener := cfg.InterBrokerListener
	for _, id := range slices.Sorted(maps.Keys(s.brokers)) {
		b := s.brokers[id]
		if listener = b.InterBrokerListener; s.find(recovery.Broker, id) < 0 {
			want(b.InternalAddress(), n.listenerDialer(listener))
		}
	}
	for _, address := range brokers {
		want(address, n.listenerDialer(listener))
	}
	for _, id := range slices.Sorted(maps.Keys(s.members)) {
		if s.find(recovery.Controller, id) < 0 {
			want(s.members[id], n.toControllers)
		}
	}
	for _, address := range cfg.Quorum.BootstrapServers {
		want(address, n.toControllers)
	}
	return targets
}

func (s *survey) ask(ctx context.Context, targets []target) {
	replies, errs := make([]dumpReply, len(targets)), make([]error, len(targets))
	var wg sync.WaitGroup
	for i, t := range targets {
		wg.Go(func() { errs[i] = t.call(ctx, apikey.DumpMetadata, struct{}{}, &replies[i]) })
	}
	wg.Wait()
	for i, t := range targets {
		err := errs[i]
		if err == nil {
			err = s.take(replies[i])
		}
		if err != nil {
			s.note(fmt.Errorf("no metadata from %s: %w", t.address, err))
		}
	}
}

func (t target) call(ctx context.Context, key int16, request, reply any) error {
	dialing, cancel := context.WithTimeout(ctx, surveyDialTimeout)
	defer cancel()
	client, err := t.dialer.Dial(dialing, t.address)
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel = context.WithTimeout(ctx, dumpTimeout)
	defer cancel()
	return wire.CallJSON(ctx, client, key, request, reply)
}

func (s *survey) take(reply dumpReply) error {
	s.learn(reply.Members)
	s.inLogs = append(s.inLogs, reply.Members...)
	s.orphans = append(s.orphans, reply.Orphans...)
	for kind, dump := range map[recovery.Kind]*recovery.Dump{recovery.Broker: reply.Broker, recovery.Controller: reply.Controller} {
		if dump == nil {
			continue
		}
		image, err := dump.Image()
		if err != nil {
			return err
		}
		source := recovery.Source{Kind: kind, Node: reply.Node, Image: image}
		if s.add(source); kind == recovery.Controller && reply.Active {
			s.active = append(s.active, source)
		}
	}
	return nil
}
