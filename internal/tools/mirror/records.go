package mirror

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

const (
	// fetchBytes bounds what is in memory for each broker of the source.
	fetchBytes     = 16 << 20
	partitionBytes = 4 << 20
	fetchWait      = 250 * time.Millisecond

	unknown  = -1
	noBroker = -1
)

// partition is the state of one partition's copy.
type partition struct {
	topic *topic
	index int32

	start, end int64 // on the source
	goal       int64 // the end when it was first listed
	at         apikey.ImportPosition
	located    bool // at is from this round
	// checkedEpoch is the source's leader epoch in which its log was found to continue the copy.
	checkedEpoch *int32
	bytes        int64
	fresh        freshness
	batches      []byte // fetched, and yet to be imported

	// skipped and revived name what the source deleted before it was copied: records, and tombstones.
	skipped, revived string
	// held is set while a gap stops the copy. Nothing stores the gap, so a run that
	// copied past it would leave later runs no way to report it.
	held     bool
	compared bool // its keys with the source's
}

func (p *partition) known() bool { return p.located && p.goal != unknown }

// next returns the offset to fetch.
func (p *partition) next() int64 { return max(p.at.End, p.start) }

func (p *partition) behind() bool {
	return !p.known() || !p.held && (p.at.End < p.goal || p.at.Start < p.start)
}

func partitionsOf(topics []*topic) (partitions []*partition) {
	for _, t := range topics {
		partitions = append(partitions, t.partitions...)
	}
	return partitions
}

func (r *run) partitions() []*partition { return partitionsOf(r.copying()) }

// link is a connection that carries one source broker's batches to one target broker.
type link struct{ from, to int32 }

func (r *run) peer(l link) *wire.Peer {
	r.mu.Lock()
	defer r.mu.Unlock()
	if old := r.links[l]; old == nil || old.Addr() != r.brokers[l.to] {
		if old != nil {
			old.Close()
		}
		r.links[l] = wire.NewPeer(r.Dialer, r.brokers[l.to])
	}
	return r.links[l]
}

// perBroker runs a job for each broker at once, with the partitions that it leads.
func perBroker(partitions []*partition, leader func(*partition) int32, job func(int32, []*partition) error) error {
	led := map[int32][]*partition{}
	for _, p := range partitions {
		led[leader(p)] = append(led[leader(p)], p)
	}
	var jobs sync.WaitGroup
	errs := make(chan error, len(led))
	for id, some := range led {
		if id == noBroker {
			errs <- fmt.Errorf("%s: %w", some[0], kerr.LeaderNotAvailable)
			continue
		}
		jobs.Go(func() { errs <- job(id, some) })
	}
	jobs.Wait()
	var all error
	for range len(led) {
		all = errors.Join(all, <-errs)
	}
	return all
}

func sourceLeader(p *partition) int32 { return p.topic.source.Partitions[p.index].Leader }

func targetLeader(p *partition) int32 {
	if detail, ok := p.topic.target.Partitions[p.index]; ok {
		return detail.Leader
	}
	return noBroker
}

// locate asks the target where the copies end.
func (r *run) locate(ctx context.Context) error { return r.probe(ctx, r.partitions()) }

func (r *run) probe(ctx context.Context, partitions []*partition) error {
	return r.send(ctx, noBroker, partitions, func(*partition) apikey.ImportPartition { return apikey.ImportPartition{} })
}

// send imports to each partition, and takes its position from the answer.
func (r *run) send(ctx context.Context, from int32, partitions []*partition, content func(*partition) apikey.ImportPartition) error {
	ctx, cancel := context.WithTimeout(ctx, importTimeout)
	defer cancel()
	for _, p := range partitions {
		p.located = false
	}
	return perBroker(partitions, targetLeader, func(to int32, some []*partition) error {
		imports := make([]apikey.ImportPartition, len(some))
		for i, p := range some {
			imports[i] = content(p)
			imports[i].Topic, imports[i].Partition, imports[i].Mirror = p.topic.name, p.index, p.topic.state.String()
		}
		positions, err := apikey.SendImport(ctx, r.peer(link{from, to}), imports)
		if err != nil {
			return wrap(fmt.Sprint("the target's broker ", to), err, "")
		}
		for i, p := range some {
			if failure := positions[i].Err(); failure != nil {
				err = errors.Join(err, wrap("import to "+p.String(), failure, ""))
				continue
			}
			p.at, p.located, p.bytes = positions[i], true, p.bytes+int64(len(imports[i].Batches))
			p.fresh.reached(p.at.End, imports[i].Batches)
		}
		return err
	})
}

// listSource reads where the source's logs start and end. It comes after locate,
// so that a copy that is further has records that the source has lost.
func (r *run) listSource(ctx context.Context) error {
	topics := names(r.copying())
	if len(topics) == 0 {
		return nil
	}
	asked := time.Now()
	starts, err1 := r.from.ListStartOffsets(ctx, topics...)
	ends, err2 := r.from.ListEndOffsets(ctx, topics...)
	err := errors.Join(err1, err2)
	for _, p := range r.partitions() {
		start, hasStart := starts.Lookup(p.topic.name, p.index)
		end, hasEnd := ends.Lookup(p.topic.name, p.index)
		switch failure := errors.Join(start.Err, end.Err); {
		case failure != nil || !hasStart || !hasEnd:
			p.located, err = false, errors.Join(err, failure, fmt.Errorf("the source did not list the offsets of %s", p))
			continue
		case p.located && p.at.End > end.Offset:
			return permanent("the source's %s ends at offset %d, before its copy's %d, so it has lost records: delete the topic on the target, and mirror it again",
				p, end.Offset, p.at.End)
		case p.located && p.at.End > 0 && p.at.End < start.Offset:
			p.skipped = r.differ("The source deleted offsets %d to %d of %s before they were copied.", p.at.End, start.Offset-1, p)
			p.held = !r.AcceptDifferences
		case p.located && p.held: // Another run has accepted the gap, or the copy was made anew.
			p.skipped, p.held = "", false
		}
		if p.start, p.end = start.Offset, end.Offset; p.goal == unknown {
			p.goal = p.end
		}
		p.fresh.sawEnd(p.end, p.at.End, asked)
	}
	return errors.Join(err, r.checkDivergence(ctx))
}

// copyRecords copies batches until a time, or until there are no more to wait for. After a
// failure it returns, so that the next round finds the new leaders.
func (r *run) copyRecords(ctx context.Context, until time.Time) error {
	ready := slices.DeleteFunc(r.partitions(), func(p *partition) bool { return !p.known() || p.held })
	if len(ready) == 0 && r.Mode == Follow && slices.ContainsFunc(r.partitions(), func(p *partition) bool { return p.held }) {
		return wait.Sleep(ctx, time.Until(until))
	}
	return perBroker(ready, sourceLeader, func(from int32, some []*partition) (err error) {
		for moved := false; err == nil; {
			if r.Mode != Follow {
				some = slices.DeleteFunc(some, func(p *partition) bool { return !p.behind() })
			}
			if len(some) == 0 {
				return nil
			} else if time.Now().After(until) && !moved && r.Mode != Follow {
				return fmt.Errorf("the source sends nothing of %s from offset %d, though it ends at %d", some[0], some[0].next(), some[0].end)
			} else if time.Now().After(until) {
				return nil
			}
			err = r.fetch(ctx, from, some)
			due := slices.DeleteFunc(slices.Clone(some), func(p *partition) bool { return len(p.batches) == 0 && p.at.Start >= p.start })
			err, moved = errors.Join(err, r.send(ctx, from, due, (*partition).takeImport)), moved || len(due) > 0
			for _, p := range due {
				p.batches = nil
			}
		}
		return err
	})
}

// takeImport returns what the target is to do with the batches that were fetched, if any.
func (p *partition) takeImport() apikey.ImportPartition {
	in := apikey.ImportPartition{From: p.at.End, Start: p.start, Batches: p.batches}
	if len(in.Batches) == 0 && p.at.End < p.start && p.start == p.end {
		// The source is empty, and only a batch can take the copy to where it ends.
		in.Batches = batch.Placeholder(p.start-1, 0, time.Now().UnixMilli())
	}
	return in
}

// fetch reads from one broker of the source, aborted and undecided records included.
func (r *run) fetch(ctx context.Context, from int32, partitions []*partition) error {
	req := kmsg.NewPtrFetchRequest()
	req.MaxBytes, req.MinBytes, req.MaxWaitMillis = fetchBytes, 1, int32(fetchWait.Milliseconds())
	asked, first := map[string][]*partition{}, rand.IntN(len(partitions))
	// The reply is filled in order, so each must have its turn at the front.
	for _, p := range slices.Concat(partitions[first:], partitions[:first]) {
		if n := len(req.Topics); n == 0 || req.Topics[n-1].Topic != p.topic.name {
			req.Topics = append(req.Topics, kmsg.FetchRequestTopic{Topic: p.topic.name, TopicID: p.topic.source.ID})
		}
		part := kmsg.NewFetchRequestTopicPartition()
		part.Partition, part.FetchOffset, part.PartitionMaxBytes = p.index, p.next(), partitionBytes
		part.CurrentLeaderEpoch = p.topic.source.Partitions[p.index].LeaderEpoch
		t := &req.Topics[len(req.Topics)-1]
		t.Partitions = append(t.Partitions, part)
		asked[t.Topic], asked[string(t.TopicID[:])] = p.topic.partitions, p.topic.partitions
		if p.at.Start < p.start {
			req.MaxWaitMillis = 0 // There is work even if nothing comes.
		}
	}
	sent := time.Now()
	resp, err := req.RequestWith(ctx, r.From.Kafka.Broker(int(from)))
	if err == nil {
		err = kerr.ErrorForCode(resp.ErrorCode)
	}
	if err != nil {
		return wrap(fmt.Sprint("the source's broker ", from), err, "")
	}
	for _, t := range resp.Topics {
		if t.Topic == "" {
			t.Topic = string(t.TopicID[:])
		}
		for _, part := range t.Partitions {
			if all := asked[t.Topic]; part.Partition >= 0 && int(part.Partition) < len(all) {
				err = errors.Join(err, all[part.Partition].receive(&part, sent))
			}
		}
	}
	return err
}

// receive keeps the whole batches of a reply, which may end in part of one.
func (p *partition) receive(part *kmsg.FetchResponseTopicPartition, asked time.Time) error {
	if err := kerr.ErrorForCode(part.ErrorCode); errors.Is(err, kerr.OffsetOutOfRange) {
		return fmt.Errorf("the source's %s no longer holds offset %d", p, p.next()) // The next round sees why.
	} else if err != nil {
		return wrap("read "+p.String()+" on the source", err, "")
	}
	const magicAt = 16
	rest, err := part.RecordBatches, error(nil)
	for err == nil {
		_, rest, err = batch.Next(rest)
	}
	p.batches, p.end = part.RecordBatches[:len(part.RecordBatches)-len(rest)], max(p.end, part.HighWatermark)
	p.fresh.sawEnd(p.end, p.at.End, asked)
	if len(p.batches) == 0 && len(rest) > magicAt && rest[magicAt] < 2 {
		return permanent("%s has records at offset %d in the format of Kafka 0.10 or older, which Tidemark does not store: "+
			"delete them on the source, or leave the topic out", p, p.next())
	}
	return nil
}
