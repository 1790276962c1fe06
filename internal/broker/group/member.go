package group

import (
	"bytes"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// identity is what a member is under either protocol.
type identity struct {
	id       string
	instance *string // set for a static member
	expires  time.Time
}

func (i *identity) ident() *identity { return i }

type member interface {
	comparable
	ident() *identity
	size() int          // of its subscription, in bytes
	offered() protocols // none unless it speaks the classic protocol
}

// memberSet holds a group's members, and the totals that let one join without a look
// at the others. To change a member's identity or subscription, remove it and put it back.
type memberSet[M member] struct {
	byID       map[string]M
	byInstance map[string]M
	bytes      int
	classic    int            // members that offer protocols
	offers     map[string]int // how many offer each
}

func (r *memberSet[M]) len() int { return len(r.byID) }

func (r *memberSet[M]) put(mem M) {
	if r.byID == nil {
		r.byID, r.byInstance, r.offers = map[string]M{}, map[string]M{}, map[string]int{}
	}
	who := mem.ident()
	r.remove(who.id)
	r.byID[who.id] = mem
	if who.instance != nil {
		r.byInstance[*who.instance] = mem
	}
	r.count(mem, 1)
}

func (r *memberSet[M]) remove(id string) {
	mem, ok := r.byID[id]
	if !ok {
		return
	}
	delete(r.byID, id)
	if instance := mem.ident().instance; r.static(instance) == mem {
		delete(r.byInstance, *instance)
	}
	r.count(mem, -1)
}

func (r *memberSet[M]) count(mem M, n int) {
	r.bytes += n * mem.size()
	offered := mem.offered()
	if len(offered) > 0 {
		r.classic += n
	}
	for i, p := range offered {
		if offered.index(p.name) < i {
			continue // It is listed twice.
		}
		if r.offers[p.name] += n; r.offers[p.name] == 0 {
			delete(r.offers, p.name)
		}
	}
}

// common returns those of offered that every classic member supports.
func (r *memberSet[M]) common(offered protocols) protocols {
	return slices.DeleteFunc(slices.Clone(offered), func(p protocol) bool { return r.offers[p.name] < r.classic })
}

// sorted yields the members in the order of their ids, which keeps decisions
// and records repeatable. Members may be removed meanwhile.
func (r *memberSet[M]) sorted() iter.Seq[M] {
	return func(yield func(M) bool) {
		for _, id := range slices.Sorted(maps.Keys(r.byID)) {
			if mem, ok := r.byID[id]; ok && !yield(mem) {
				return
			}
		}
	}
}

// static returns the member that holds an instance id, or the zero value.
func (r *memberSet[M]) static(instance *string) (none M) {
	if instance == nil {
		return none
	}
	return r.byInstance[*instance]
}

// find returns the sender of a request, unless another has taken its instance id.
func (r *memberSet[M]) find(id string, instance *string) (none M, err error) {
	if mem, ok := r.byID[id]; ok && (instance == nil || equalNames(mem.ident().instance, instance)) {
		return mem, nil
	}
	if r.static(instance) != none {
		return none, kerr.FencedInstanceID
	}
	return none, kerr.UnknownMemberID
}

// findLeaver is find, but lets an operator name a static member by its
// instance id alone.
func (r *memberSet[M]) findLeaver(leaver kmsg.LeaveGroupRequestMember) (none M, err error) {
	if mem := r.static(leaver.InstanceID); mem != none && leaver.MemberID == "" {
		return mem, nil
	}
	return r.find(leaver.MemberID, leaver.InstanceID)
}

func equalNames(a, b *string) bool { return a == b || a != nil && b != nil && *a == *b }

// protocol is one way of assigning that a classic member offers.
type protocol struct {
	name     string
	metadata []byte
}

// protocols are in the member's order of preference.
type protocols []protocol

func protocolsOf(req *kmsg.JoinGroupRequest) protocols {
	offered := make(protocols, len(req.Protocols))
	for i, p := range req.Protocols {
		offered[i] = protocol{p.Name, bytes.Clone(p.Metadata)}
	}
	return offered
}

func (ps protocols) index(name string) int {
	return slices.IndexFunc(ps, func(p protocol) bool { return p.name == name })
}

func (ps protocols) metadata(name string) []byte {
	if i := ps.index(name); i >= 0 {
		return ps[i].metadata
	}
	return nil
}

func (ps protocols) equal(other protocols) bool {
	return slices.EqualFunc(ps, other, func(a, b protocol) bool {
		return a.name == b.name && bytes.Equal(a.metadata, b.metadata)
	})
}

// sharedWith returns those of ps that other offers too.
func (ps protocols) sharedWith(other protocols) protocols {
	missing := func(p protocol) bool { return other.index(p.name) < 0 }
	if !slices.ContainsFunc(ps, missing) {
		return ps
	}
	return slices.DeleteFunc(slices.Clone(ps), missing)
}

func (ps protocols) size() (bytes int) {
	for _, p := range ps {
		bytes += len(p.name) + len(p.metadata)
	}
	return bytes
}
