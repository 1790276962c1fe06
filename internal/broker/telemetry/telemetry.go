// Package telemetry takes the metrics that clients push (KIP-714), and keeps each
// client instance's latest for the node's metrics and the commands.
//
// A subscription's id follows from its content, so a client may ask one broker and push to
// another, and a broker keeps nothing of a client that pushes nothing. One lock guards a
// Service. It is not held while a push is decoded.
package telemetry

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

const (
	// MaxBytes bounds a push, both as it is sent and once decompressed.
	MaxBytes = 1 << 20
	// A broker keeps so many points, and an instance counts as no fewer than minPoints.
	// Further pushes are dropped, and counted.
	maxKeptPoints, minPoints = 10_000, 10
	// An instance is forgotten after it has missed so many pushes, but no sooner than
	// minExpiry, which is also how long the last push of one that has closed is kept.
	missedPushes, minExpiry = 3, time.Minute
)

// Sender is a client instance, and what subscriptions can match of it.
type Sender struct {
	Instance [16]byte
	status.Client
	Software, Version, Host, Port string
}

func (s *Sender) matches(sub *config.Subscription) bool {
	values := map[string]string{
		config.MatchInstanceID: metadata.FormatID(s.Instance), config.MatchClientID: s.ClientID,
		config.MatchSoftwareName: s.Software, config.MatchSoftwareVersion: s.Version,
		config.MatchSourceAddress: s.Host, config.MatchSourcePort: s.Port,
	}
	for selector, pattern := range sub.Match {
		if !pattern.MatchString(values[selector]) {
			return false
		}
	}
	return true
}

// Terms are what a client is to push: the sum of the subscriptions that it matches.
type Terms struct {
	ID       int32
	Metrics  []string
	Interval time.Duration
}

// Service is one broker's. Its zero value is ready for use.
type Service struct {
	mu            sync.Mutex
	subscriptions map[string]parsed // by name
	instances     map[instanceKey]*instance
	points        int            // the sum of the instances' sizes
	byUser        map[string]int // the same for each user
	dropped       int64
}

type parsed struct {
	settings map[string]string
	config.Subscription
}

// instanceKey has the user, so that nobody can overwrite another's metrics.
type instanceKey struct {
	user string
	id   [16]byte
}

type instance struct {
	status.Telemetry
	terms      int32
	expires    time.Time
	terminated bool
}

func (i *instance) size() int { return max(len(i.Points), minPoints) }

// current returns the subscriptions of an image, and parses only those that have changed.
func (s *Service) current(image *metadata.Image) map[string]parsed {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := map[string]parsed{}
	for name := range image.Configured(kmsg.ConfigResourceTypeClientMetrics) {
		settings := image.Config(metadata.Resource{Type: kmsg.ConfigResourceTypeClientMetrics, Name: name})
		if known := s.subscriptions[name]; maps.Equal(known.settings, settings) {
			all[name] = known
		} else if sub, err := config.ParseSubscription(settings); err == nil {
			all[name] = parsed{settings, sub}
		}
	}
	s.subscriptions = all
	return all
}

// Terms returns those of a client.
func (s *Service) Terms(image *metadata.Image, from Sender) Terms {
	t := Terms{Metrics: []string{}}
	for _, sub := range s.current(image) {
		if from.matches(&sub.Subscription) {
			t.Metrics, t.Interval = append(t.Metrics, sub.Metrics...), min(cmp.Or(t.Interval, sub.Interval), sub.Interval)
		}
	}
	t.Interval = cmp.Or(t.Interval, config.DefaultPushInterval)
	if t.Metrics = slices.Compact(slices.Sorted(slices.Values(t.Metrics))); slices.Contains(t.Metrics, config.AllMetrics) {
		t.Metrics = []string{config.AllMetrics}
	}
	t.ID = int32(crc32.ChecksumIEEE(fmt.Appendf(nil, "%x %q %d", from.Instance, t.Metrics, t.Interval)))
	return t
}

// Push takes a client's metrics, or returns Kafka's error.
func (s *Service) Push(image *metadata.Image, from Sender, req *kmsg.PushTelemetryRequest, now time.Time) error {
	terms, key := s.Terms(image, from), instanceKey{from.User, from.Instance}
	switch {
	case from.Instance == [16]byte{}:
		return kerr.InvalidRequest
	case req.SubscriptionID != terms.ID:
		return kerr.UnknownSubscriptionID
	case req.CompressionType < 0 || batch.Codec(req.CompressionType) > batch.Zstd:
		return kerr.UnsupportedCompressionType
	case len(req.Metrics) > MaxBytes:
		return kerr.TelemetryTooLarge
	case len(terms.Metrics) == 0:
		return nil
	}
	if err := s.admit(key, terms, req.Terminating, now); err != nil {
		return err
	}
	points, err := unpack(req)
	if err != nil {
		return err
	}
	// Or a client could fill the broker's room with what nobody asked for.
	points = slices.Clone(slices.DeleteFunc(points, func(p status.Point) bool { return !terms.cover(p.Metric) }))
	expiry := minExpiry
	if !req.Terminating {
		expiry = max(expiry, missedPushes*terms.Interval)
	}
	s.keep(key, &instance{
		Telemetry: status.Telemetry{Client: from.Client, Instance: metadata.FormatID(from.Instance), Pushed: now, Points: points},
		terms:     terms.ID, expires: now.Add(expiry), terminated: req.Terminating,
	}, now)
	return nil
}

func (t Terms) cover(metric string) bool {
	return slices.ContainsFunc(t.Metrics, func(prefix string) bool { return prefix == config.AllMetrics || strings.HasPrefix(metric, prefix) })
}

func unpack(req *kmsg.PushTelemetryRequest) ([]status.Point, error) {
	if len(req.Metrics) == 0 {
		return nil, nil
	}
	data, err := batch.Decompress(batch.Codec(req.CompressionType), req.Metrics, MaxBytes)
	if errors.Is(err, kerr.MessageTooLarge) {
		return nil, kerr.TelemetryTooLarge
	} else if err != nil {
		return nil, err
	}
	points, err := decode(data)
	if err != nil {
		return nil, kerr.InvalidRecord
	}
	return points, nil
}

// admit allows half the interval, since clients spread their first push by that much.
func (s *Service) admit(key instanceKey, terms Terms, terminating bool, now time.Time) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch last := s.instances[key]; {
	case last == nil || now.After(last.expires):
	case last.terminated:
		return kerr.InvalidRequest
	case !terminating && last.terms == terms.ID && now.Sub(last.Pushed) < terms.Interval/2:
		return kerr.ThrottlingQuotaExceeded
	}
	return nil
}

func (s *Service) keep(key instanceKey, pushed *instance, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.forget(key)
	full := func() bool { return s.points+pushed.size() > maxKeptPoints }
	if full() {
		s.expire(now)
	}
	for full() {
		if s.dropped++; !s.evictAbove(s.byUser[key.user] + pushed.size()) {
			return
		}
	}
	if s.instances == nil {
		s.instances, s.byUser = map[instanceKey]*instance{}, map[string]int{}
	}
	s.instances[key] = pushed
	s.points += pushed.size()
	s.byUser[key.user] += pushed.size()
}

// evictAbove forgets an instance of the user who has the most points, if that is above
// a size. Pushing takes no right, so one user must not be able to keep all others out.
func (s *Service) evictAbove(size int) (evicted bool) {
	var victim instanceKey
	for key := range s.instances {
		if held := s.byUser[key.user]; held > size {
			victim, size, evicted = key, held, true
		}
	}
	if evicted {
		s.forget(victim)
	}
	return evicted
}

func (s *Service) forget(key instanceKey) {
	if known := s.instances[key]; known != nil {
		s.points -= known.size()
		if s.byUser[key.user] -= known.size(); s.byUser[key.user] == 0 {
			delete(s.byUser, key.user)
		}
		delete(s.instances, key)
	}
}

func (s *Service) expire(now time.Time) {
	for key, known := range s.instances {
		if now.After(known.expires) {
			s.forget(key)
		}
	}
}

// Latest returns each instance's last push, with the points of the topics that pass a
// test, and how many pushes have found no room.
func (s *Service) Latest(now time.Time, sees func(topic string) bool) (all []status.Telemetry, dropped int64) {
	s.mu.Lock()
	s.expire(now)
	all, dropped = make([]status.Telemetry, 0, len(s.instances)), s.dropped
	for _, known := range s.instances {
		all = append(all, known.Telemetry)
	}
	s.mu.Unlock()
	for i := range all {
		all[i].Points = slices.DeleteFunc(slices.Clone(all[i].Points), func(p status.Point) bool { return p.Topic != "" && !sees(p.Topic) })
	}
	return all, dropped
}
