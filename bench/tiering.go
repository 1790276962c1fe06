package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/storage/bucket"
	"github.com/tidemark-log/tidemark/internal/testkit"
)

const (
	// bucketDelay is added to each request in the row of a distant bucket.
	bucketDelay  = 30 * time.Millisecond
	taskInterval = 100 * time.Millisecond
)

func tieringOptions() testkit.Options {
	return testkit.Options{Properties: map[string]string{
		"remote.log.manager.task.interval.ms": fmt.Sprint(taskInterval.Milliseconds()), "log.retention.check.interval.ms": "200",
	}}
}

// store is the bucket of a row.
type store struct {
	bucket.Store
	server *testkit.SeaweedFS
}

// withBucket restarts the nodes with a new S3 server, which they reach after a delay, and runs a round.
func (s *side) withBucket(ctx context.Context, delay time.Duration, round func(store) error) (err error) {
	server, err := testkit.StartSeaweedFS(ctx, s.dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Close()) }()
	ctx, stop := context.WithCancel(ctx)
	var proxy sync.WaitGroup
	defer proxy.Wait()
	defer stop()
	url := server.URL("bench")
	if delay > 0 {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		proxy.Go(func() { serveDelayed(ctx, listener, server.Addr, delay/2) })
		url = strings.Replace(url, server.Addr, listener.Addr().String(), 1)
	}
	client, err := server.Open(url)
	if err != nil {
		return err
	}
	defer client.Close()
	err = s.whileStopped(ctx, func() error {
		for _, n := range s.cluster.Nodes {
			server.Attach(n, url)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return round(store{client, server})
}

// whileStopped stops every node, makes a change, and starts them again.
func (s *side) whileStopped(ctx context.Context, change func() error) error {
	for _, n := range s.cluster.Nodes {
		if err := n.Stop(ctx); err != nil {
			return err
		}
	}
	return errors.Join(change(), s.cluster.Start(ctx))
}

// bestRatio runs the rounds of a comparison, and divides the best time by the best baseline.
func (s *side) bestRatio(round func() (took, baseline time.Duration, err error)) (float64, error) {
	var times, baselines []time.Duration
	for range s.rounds {
		took, baseline, err := round()
		if err != nil {
			return 0, err
		}
		log.Printf("%s: %v against %v", s.program.Name, took.Round(time.Millisecond/10), baseline.Round(time.Millisecond/10))
		times, baselines = append(times, took), append(baselines, baseline)
	}
	return slices.Min(times).Seconds() / slices.Min(baselines).Seconds(), nil
}

// segmented returns a topic whose segments are small enough to be uploaded while a round writes.
func (s *side) segmented(t topic, settings ...string) topic {
	t.config = testkit.TopicSettings(fmt.Sprint("segment.bytes=", max(2, s.size/32)*mib))
	maps.Copy(t.config, testkit.TopicSettings(settings...))
	return t
}

const (
	tiered      = "remote.storage.enable=true"
	nothingKept = "local.retention.ms=1"
)

func segmentsPrefix(m kadm.Metadata, t topic) string {
	return fmt.Sprintf("%s/topics/%x/", m.Cluster, [16]byte(m.Topics[t.name].ID))
}

// eachSegment visits the segment objects of a topic.
func (s *side) eachSegment(ctx context.Context, b bucket.Store, t topic, visit func(bucket.Object) error) error {
	m, err := s.admin.Metadata(ctx, t.name)
	if err != nil {
		return err
	}
	for o, err := range b.List(ctx, segmentsPrefix(m, t), "") {
		if err == nil && strings.HasSuffix(o.Key, ".segment") {
			err = visit(o)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *side) uploaded(ctx context.Context, b store, t topic) (bytes float64, err error) {
	err = s.eachSegment(ctx, b, t, func(o bucket.Object) error { bytes += float64(o.Size); return nil })
	return bytes, err
}

// awaitOnlyRemote waits until the leaders have none of the topic's records on their disks. Meanwhile
// it shortens the interval after which active segments are uploaded.
func (s *side) awaitOnlyRemote(ctx context.Context, t topic) (err error) {
	interval := func(op kadm.IncrementalOp, millis *string) error {
		return firstRefusal(s.admin.AlterBrokerConfigs(ctx, []kadm.AlterConfig{{Op: op, Name: config.UploadIntervalKey, Value: millis}}))
	}
	if err := interval(kadm.SetConfig, new("500")); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, interval(kadm.DeleteConfig, nil)) }()
	return testkit.Await(ctx, func() error {
		ends, endsErr := s.admin.ListEndOffsets(ctx, t.name)
		starts, err := s.admin.ListLocalLogStartOffsets(ctx, t.name)
		err = errors.Join(err, endsErr, starts.Error(), ends.Error())
		ends.Each(func(end kadm.ListedOffset) {
			if start, _ := starts.Lookup(t.name, end.Partition); err == nil && start.Offset < end.Offset {
				err = fmt.Errorf("partition %d has offsets %d to %d on disk", end.Partition, start.Offset, end.Offset)
			}
		})
		return err
	})
}

func (s *side) configure(ctx context.Context, t topic, settings ...string) error {
	var changes []kadm.AlterConfig
	for name, value := range testkit.TopicSettings(settings...) {
		changes = append(changes, kadm.AlterConfig{Name: name, Value: value})
	}
	return firstRefusal(s.admin.AlterTopicConfigs(ctx, changes, t.name))
}

// tieredWrites compares writes with and without tiering. The upload's own CPU, in the brokers
// and the S3 server, is measured apart, on the untiered topic once it has been written.
func (s *side) tieredWrites(ctx context.Context) error {
	return s.withBucket(ctx, 0, func(b store) error {
		var plain, with cost
		var cpuPerByte, uploadedMeanwhile float64
		err := s.withTopic(ctx, s.segmented(topic{sync: byDefault}), func(t topic) (err error) {
			if plain, err = s.write(ctx, t, workload{}, s.size*mib); err == nil {
				cpuPerByte, err = s.uploadCPU(ctx, b, t)
			}
			return err
		})
		if err != nil {
			return err
		}
		err = s.withTopic(ctx, s.segmented(topic{sync: byDefault}, tiered), func(t topic) (err error) {
			if with, err = s.write(ctx, t, workload{}, s.size*mib); err == nil {
				uploadedMeanwhile, err = s.uploaded(ctx, b, t)
			}
			return err
		})
		if err == nil {
			own := cpuPerByte * uploadedMeanwhile / float64(runtime.NumCPU())
			s.record("tier-write.gross", max(0, 100*(1-plain.wall.Seconds()/with.wall.Seconds())))
			s.record("tier-write.net", max(0, 100*(1-(plain.wall.Seconds()+own)/with.wall.Seconds())))
		}
		return err
	})
}

// uploadCPU tiers a topic that has been written, and returns the seconds of CPU that a byte took.
func (s *side) uploadCPU(ctx context.Context, b store, t topic) (float64, error) {
	before, err := b.server.Usage()
	if err != nil {
		return 0, err
	}
	c, err := s.costOf(func() error {
		if err := s.configure(ctx, t, tiered, nothingKept); err != nil {
			return err
		}
		return s.awaitOnlyRemote(ctx, t)
	})
	after, usageErr := b.server.Usage()
	return (c.cpu + after.CPU - before.CPU).Seconds() / float64(s.size*mib), errors.Join(err, usageErr)
}

func (s *side) tieredReads(ctx context.Context) error {
	return errors.Join(s.coldRead(ctx, "tier-read.near", 0), s.coldRead(ctx, "tier-read.far", bucketDelay))
}

// coldRead compares a consumer of one partition with a download of its objects, one after the other.
// Each round has a new topic, of which no broker has cached anything.
func (s *side) coldRead(ctx context.Context, name string, delay time.Duration) error {
	return s.withBucket(ctx, delay, func(b store) error {
		ratio, err := s.bestRatio(func() (read, download time.Duration, err error) {
			err = s.withTopic(ctx, s.segmented(topic{partitions: 1}, tiered, nothingKept), func(t topic) error {
				read, download, err = s.readAndDownload(ctx, b, t)
				return err
			})
			return read, download, err
		})
		if err == nil {
			s.record(name, ratio)
		}
		return err
	})
}

func (s *side) readAndDownload(ctx context.Context, b store, t topic) (read, download time.Duration, err error) {
	if err := errors.Join(s.fill(ctx, t), s.awaitOnlyRemote(ctx, t)); err != nil {
		return 0, 0, err
	}
	start := time.Now()
	if err := s.eachSegment(ctx, b, t, func(o bucket.Object) error { return discard(ctx, b, o.Key) }); err != nil {
		return 0, 0, err
	}
	download, start = time.Since(start), time.Now()
	err = s.read(ctx, t)
	return time.Since(start), download, err
}

func discard(ctx context.Context, b store, key string) error {
	body, err := b.Get(ctx, key, 0, -1)
	if err != nil {
		return err
	}
	defer body.Close()
	_, err = io.Copy(io.Discard, body)
	return err
}

// tieredJoin compares a new replica of a partition that is 90% uploaded with one of an untiered partition.
// Both have the default segment size, since a replica syncs each segment that it seals.
func (s *side) tieredJoin(ctx context.Context) error {
	return s.withBucket(ctx, 0, func(store) error {
		ratio, err := s.bestRatio(func() (took, untiered time.Duration, err error) {
			if untiered, err = s.join(ctx, s.fill); err == nil {
				took, err = s.join(ctx, s.fillMostlyUploaded, tiered, nothingKept)
			}
			return took, untiered, err
		})
		if err == nil {
			s.record("tier-join.share", 100*ratio)
		}
		return err
	})
}

// join times the third copy of a partition, once the disk has finished with filling it and with deleting what was uploaded.
func (s *side) join(ctx context.Context, fill func(context.Context, topic) error, settings ...string) (took time.Duration, err error) {
	err = s.withTopic(ctx, topic{partitions: 1, copies: 2, config: testkit.TopicSettings(settings...)}, func(t topic) (err error) {
		if err := errors.Join(fill(ctx, t), wait.Sleep(ctx, settling)); err != nil {
			return err
		}
		syncMachine()
		took, err = s.addThirdCopy(ctx, t, 0)
		return err
	})
	return took, err
}

func (s *side) fillMostlyUploaded(ctx context.Context, t topic) error {
	write := func(tenths int) error {
		_, err := s.write(ctx, t, workload{batchBytes: megabyteBatch}, s.size*mib*tenths/10)
		return err
	}
	if err := errors.Join(write(9), s.awaitOnlyRemote(ctx, t)); err != nil {
		return err
	}
	return errors.Join(s.configure(ctx, t, "remote.log.copy.disable=true", "local.retention.ms=-2"), write(1))
}
