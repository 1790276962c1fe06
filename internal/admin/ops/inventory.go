package ops

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Inventory is a Layout with what planning needs besides: the brokers that are
// down, and what each directory holds.
type Inventory struct {
	*Layout
	// Members are the registered brokers, by id.
	Members []*Member
}

// Member is a registered broker.
type Member struct {
	ID   int32
	Rack string
	// Down is set if it is fenced, or did not list its directories.
	Down bool
	// Cordoned is set if none of its directories takes new replicas.
	Cordoned bool
	Dirs     []string
	Logs     map[PartitionID]Log
}

// Log is a replica on a broker's disks.
type Log struct {
	Bytes int64
	Dir   string
	// MovingTo is the directory that it is being copied to, if any.
	MovingTo string
}

// Inventory asks for all of it.
func (c *Client) Inventory(ctx context.Context) (*Inventory, error) {
	l, err := c.LayoutWithMoves(ctx)
	if err != nil {
		return nil, err
	}
	req := kmsg.NewPtrDescribeClusterRequest()
	req.IncludeFencedBrokers = true
	resp, err := req.RequestWith(ctx, c.Any)
	if err != nil {
		return nil, err
	}
	if err := Refusal(resp.ErrorCode, resp.ErrorMessage); err != nil {
		return nil, err
	}
	inv := &Inventory{Layout: l}
	var wg sync.WaitGroup
	for _, b := range resp.Brokers {
		m := &Member{ID: b.NodeID, Rack: deref(b.Rack), Down: b.IsFenced}
		if inv.Members = append(inv.Members, m); !m.Down {
			wg.Go(func() { m.Down = c.loadDirs(ctx, m, nil) != nil })
		}
	}
	wg.Wait()
	slices.SortFunc(inv.Members, func(a, b *Member) int { return cmp.Compare(a.ID, b.ID) })
	return inv, ctx.Err()
}

// loadDirs asks a broker about its directories, and these partitions or else all.
func (c *Client) loadDirs(ctx context.Context, m *Member, only []PartitionID) error {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	req := kmsg.NewPtrDescribeLogDirsRequest()
	for _, t := range ByTopic(only).Sorted() {
		req.Topics = append(req.Topics, kmsg.DescribeLogDirsRequestTopic{Topic: t.Topic, Partitions: t.Partitions})
	}
	resp, err := req.RequestWith(ctx, c.broker(m.ID))
	if err != nil {
		return err
	}
	m.Cordoned, m.Logs = len(resp.Dirs) > 0, make(map[PartitionID]Log)
	for _, dir := range resp.Dirs {
		m.Cordoned, m.Dirs = m.Cordoned && dir.IsCordoned, append(m.Dirs, dir.Dir)
		for _, t := range dir.Topics {
			for _, p := range t.Partitions {
				id := PartitionID{t.Topic, p.Partition}
				log := m.Logs[id]
				if p.IsFuture {
					log.MovingTo = dir.Dir
				} else {
					log.Bytes, log.Dir = p.Size, dir.Dir
				}
				m.Logs[id] = log
			}
		}
	}
	return Refusal(resp.ErrorCode, nil)
}

// Member finds a registered broker, or says that there is none.
func (inv *Inventory) Member(id int32) (*Member, error) {
	if i, found := slices.BinarySearchFunc(inv.Members, id, func(m *Member, id int32) int { return cmp.Compare(m.ID, id) }); found {
		return inv.Members[i], nil
	}
	return nil, fmt.Errorf("broker %d is unknown: the cluster has %s", id, inv.MemberIDs())
}

// MemberIDs returns the ids of the registered brokers.
func (inv *Inventory) MemberIDs() (ids IDs) {
	for _, m := range inv.Members {
		ids = append(ids, m.ID)
	}
	return ids
}

// Log returns a broker's replica, or nothing if it has none or is down.
func (inv *Inventory) Log(broker int32, id PartitionID) Log {
	m, _ := inv.Member(broker)
	return deref(m).Logs[id]
}
