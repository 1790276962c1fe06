package api

import (
	"cmp"
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/broker/replica"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// Replica ids that are not brokers. Followers never send Fetch: they have a
// request of their own.
const (
	consumerID = -1
	debuggerID = -2
)

// bucketWaitMillis is how long a fetch that asks for no wait waits all the same, if all that it could
// return is on its way from the bucket. It is Kafka's default of remote.fetch.max.wait.ms.
const bucketWaitMillis = 500

// fetch serves consumers. It waits on the connection's own goroutine, which has
// nothing else to do: replies keep the order of requests.
func (c *call) fetch(req *kmsg.FetchRequest) {
	s, err := c.openFetchSession(req)
	if err != nil {
		c.reply(&kmsg.FetchResponse{ErrorCode: errcode.Of(err)})
		return
	}
	if s.id == 0 {
		defer s.close()
	}
	var timeout <-chan time.Time
	for expired := false; ; {
		answers, enough := c.readDue(s, req)
		if enough || expired {
			c.checkLeadership(answers)
			s.recordReply(answers)
			c.sendFetched(s.id, answers)
			return
		}
		for _, a := range answers {
			a.Span.Release()
		}
		if timeout == nil {
			c.releaseEntries()
			timeout = time.After(c.timeout(cmp.Or(max(req.MaxWaitMillis, 0), bucketWaitMillis)))
		}
		select {
		case <-s.watcher.Ready():
		case <-timeout:
			expired = true
		case <-c.context().Done():
			c.req.NoReply()
			return
		}
		c.image = c.Image()
	}
}

// fetchResult is one partition's part of a Fetch reply.
type fetchResult struct {
	item *fetchItem
	from *replica.Partition
	replica.Fetched
	err error
}

// endsWait reports whether the consumer has to act on the answer, however few
// bytes it holds.
func (a *fetchResult) endsWait() bool {
	return a.err != nil || a.Diverging != nil || a.PreferredReplica >= 0
}

func failedFetch(item *fetchItem, err error) fetchResult {
	return fetchResult{item: item, Fetched: replica.Fetched{HighWatermark: -1, LastStable: -1, LogStart: -1, PreferredReplica: -1}, err: err}
}

// checkLeadership answers NOT_LEADER_OR_FOLLOWER to a consumer whose offset is past the
// log's end, unless this broker confirms that it still leads. OFFSET_OUT_OF_RANGE from a
// replaced leader would make the consumer reset a valid offset.
func (c *call) checkLeadership(answers []fetchResult) {
	for i := range answers {
		if answers[i].Ahead {
			c.stopClock()
			awaitLeadershipChecks(answers[i:])
			return
		}
	}
}

func awaitLeadershipChecks(answers []fetchResult) {
	var pending sync.WaitGroup
	for i := range answers {
		if a := &answers[i]; a.Ahead {
			pending.Add(1)
			a.from.ConfirmAhead(a.Fetched, func(leads bool) {
				if !leads {
					a.Span.Release()
					*a = failedFetch(a.item, kerr.NotLeaderForPartition)
				}
				pending.Done()
			})
		}
	}
	pending.Wait()
}

// readDue reads the partitions that may have something new. It returns those
// that do, and whether that is enough to end the wait.
func (c *call) readDue(s *fetchSession, req *kmsg.FetchRequest) (answers []fetchResult, enough bool) {
	room := int64(max(0, min(int(req.MaxBytes), c.config.Network.FetchMaxBytes, c.fetchAllowance())))
	var total int64
	var loading bool
	for _, item := range s.takeChanges() {
		a := c.readItem(s, item, req, max(0, room-total), total == 0)
		total += a.Span.Length
		enough = enough || a.endsWait() || (a.More && a.Span.Length > 0)
		item.hasMore, loading = a.More, loading || a.Loading
		if a.endsWait() || a.Span.Length > 0 || item.lastSent != offsetsOf(a.Fetched) {
			answers = append(answers, a)
		}
	}
	if loading && total == 0 {
		return answers, enough
	}
	return answers, enough || total >= int64(req.MinBytes) || req.MaxWaitMillis <= 0 || len(s.items) == 0
}

func (c *call) readItem(s *fetchSession, item *fetchItem, req *kmsg.FetchRequest, room int64, first bool) fetchResult {
	failed := func(err error) fetchResult { return failedFetch(item, err) }
	reader := req.ReplicaID
	if req.Version >= 15 {
		reader = req.ReplicaState.ID
	}
	if reader > consumerID {
		return failed(kerr.ClusterAuthorizationFailed)
	}
	t, p, err := c.partition(item.at, kmsg.ACLOperationRead)
	if err != nil {
		return failed(err)
	}
	s.watch(item, p)
	fetched, err := p.Read(replica.Read{
		Offset: item.asked.FetchOffset, MaxBytes: int(max(0, min(int64(item.asked.PartitionMaxBytes), room))), AtLeastOne: first,
		CurrentLeaderEpoch: item.asked.CurrentLeaderEpoch, LastFetchedEpoch: item.asked.LastFetchedEpoch,
		Committed: req.IsolationLevel == 1, AllowFollower: req.Version >= 11, Rack: req.Rack, Debug: reader == debuggerID, NoWait: true,
	})
	switch {
	case req.Version < 10 && (t.Config["compression.type"] == "zstd" || startsWithZstd(fetched.Span)):
		fetched.Span.Release()
		return failed(kerr.UnsupportedCompressionType)
	case req.Version < 6 && errors.Is(err, kerr.KafkaStorageError):
		return failed(kerr.NotLeaderForPartition) // the nearest that these clients retry
	}
	return fetchResult{item, p, fetched, err}
}

// startsWithZstd reports whether the first batch is one that clients from before
// zstd cannot decode. They stop at such a batch, so it comes first sooner or later.
func startsWithZstd(span vfs.Span) bool {
	if span.Length < batch.HeaderSize {
		return false
	}
	var header [batch.HeaderSize]byte
	_, err := span.File.ReadAt(header[:], span.Offset)
	return err == nil && batch.Batch(header[:]).Codec() == batch.Zstd
}
