// Package mirror copies topics from a running Kafka or Tidemark cluster to a
// Tidemark cluster: settings, records at the same offsets, group offsets, ACLs and quotas.
//
// It keeps no state of its own. Each target topic's config.MirrorKey says what it
// is a copy of, and the end of its log says how far the copy has come, so a run
// can be killed at any moment, and two can work side by side.
//
// The work goes in rounds: topics.go brings topics and settings in line, records.go
// moves batches, groups.go the offsets, and access.go ACLs and quotas. Only records.go uses
// goroutines, and each of those has its own partitions. One mutex guards what they report.
package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/admin/ops"
	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

const (
	// shortestRound is how often settings, group offsets and progress are brought up to date at most.
	shortestRound = 2 * time.Second
	// progressTimeout ends a run, unless it follows, whose rounds fail and copy nothing.
	progressTimeout = time.Minute
	importTimeout   = time.Minute
)

// Mode says when a run ends.
type Mode int8

// The modes.
const (
	CatchUp Mode = iota // once all that the source held at the start is copied
	Follow              // once another run has cut every topic over
	CutOver             // like CatchUp, and then the topics are opened to producers
)

// Options describes a run.
type Options struct {
	From, To *ops.Client
	// Dialer reaches the target's brokers as To does.
	Dialer wire.Dialer
	// Topics must all exist. Include selects more. With neither, all are copied but the internal ones.
	Topics  []string
	Include *regexp.Regexp
	Mode    Mode
	// AcceptDifferences lets a run succeed, and cut over, although Status lists differences.
	AcceptDifferences bool
	// Progress is called after each round, and Warn once with each warning.
	Progress func(Status)
	Warn     func(string)
}

// Status is how far a run has come.
type Status struct {
	Topics []TopicStatus `json:"topics"`
	Groups int           `json:"groups"` // whose offsets the target has
	// Differences name what could not be copied, each in a sentence.
	Differences []string `json:"differences"`
}

// TopicStatus is one topic's part of a Status.
type TopicStatus struct {
	Topic      string `json:"topic"`
	Partitions int    `json:"partitions"`
	Bytes      int64  `json:"bytes"` // copied by this run
	Lag        int64  `json:"lag"`   // in offsets
	CutOver    bool   `json:"cutOver"`
	// CompleteAsOf is when the source last had nothing that the copy lacks. It is zero after the cut-over.
	CompleteAsOf time.Time `json:"completeAsOf,omitzero"`
}

type run struct {
	Options
	from, to *kadm.Client
	topics   map[string]*topic
	brokers  map[int32]string // the target's addresses
	links    map[link]*wire.Peer
	reserved *apikey.ProducerIDRange
	groups   int
	uncopied []string // names the groups whose offsets the target may lack
	access   access

	mu     sync.Mutex
	warned map[string]bool
}

// Run mirrors until the mode says to stop, or ctx ends. Unless differences are
// accepted, a run that leaves any fails with ErrDifferent.
func Run(ctx context.Context, opts Options) (Status, error) {
	r := newRun(opts)
	defer r.close()
	r.from = opts.From.Admin
	err := r.checkTarget(ctx)
	if err == nil {
		err = r.retry(ctx, r.round)
	}
	switch {
	case err != nil:
	case r.Mode == CutOver:
		err = r.cutOver(ctx)
	case r.Mode == CatchUp:
		err = r.retry(ctx, once(r.compareKeys))
	}
	if err == nil || r.Mode == Follow && errors.Is(err, context.Canceled) {
		err = cmp.Or(r.checkDifferences(), err)
	}
	return r.status(), err
}

func newRun(opts Options) *run {
	return &run{Options: opts, to: opts.To.Admin, topics: map[string]*topic{}, links: map[link]*wire.Peer{}, warned: map[string]bool{}}
}

func (r *run) close() {
	for _, peer := range r.links {
		peer.Close()
	}
}

func (r *run) checkTarget(ctx context.Context) error {
	ours, err := r.To.IsTidemark(ctx)
	if err == nil && !ours {
		return errors.New("the target is not a Tidemark cluster, and no other can take records at given offsets")
	}
	return err
}

// retry repeats a step until it is finished or fails for good.
func (r *run) retry(ctx context.Context, step func(context.Context) (finished bool, err error)) error {
	backoff := wait.Backoff{Min: 20 * time.Millisecond, Max: shortestRound}
	lastGood, pause, copied := time.Now(), time.Duration(0), int64(0)
	for {
		finished, err := step(ctx)
		if ctx.Err() != nil || finished && err == nil {
			return ctx.Err()
		} else if fatal := firstFatal(err); fatal != nil {
			return fatal
		}
		if bytes, _ := r.status().Totals(); err == nil || bytes > copied {
			lastGood, pause, copied = time.Now(), 0, bytes
			continue
		}
		switch failing := time.Since(lastGood); {
		case failing > progressTimeout && r.Mode != Follow:
			return fmt.Errorf("gave up after %v; run it again to go on: %w", progressTimeout, causes(err)[0])
		case failing > shortestRound:
			r.warn("Still trying: %v", causes(err)[0])
		}
		pause = backoff.Next(pause)
		if err := wait.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

// once makes a step of work that is finished as soon as it has succeeded.
func once(work func(context.Context) error) func(context.Context) (bool, error) {
	return func(ctx context.Context) (bool, error) { return true, work(ctx) }
}

// round does each part of the work once. A failure in one partition does not hold up the others.
func (r *run) round(ctx context.Context) (finished bool, err error) {
	began := time.Now()
	if err := r.alignTopics(ctx); err != nil {
		return false, err
	}
	err = errors.Join(r.locate(ctx), r.listSource(ctx))
	if firstFatal(err) != nil {
		return false, err
	}
	// With many topics, most of the time must still go to records.
	err = errors.Join(err, r.copyRecords(ctx, time.Now().Add(max(shortestRound, 4*time.Since(began)))))
	finished = len(r.copying()) == 0 || r.Mode != Follow && !slices.ContainsFunc(r.partitions(), (*partition).behind)
	if finished || r.Mode == Follow {
		err = errors.Join(err, r.copyGroups(ctx))
	}
	if finished || r.Mode == Follow && time.Since(r.access.checked) >= accessInterval {
		err = errors.Join(err, r.copyAccess(ctx))
	}
	if r.Progress != nil && !slices.ContainsFunc(r.partitions(), func(p *partition) bool { return !p.known() }) {
		r.Progress(r.status())
	}
	return finished, err
}

func (r *run) status() Status {
	s := Status{Topics: []TopicStatus{}, Groups: r.groups, Differences: r.differences()}
	for _, name := range slices.Sorted(maps.Keys(r.topics)) {
		t := r.topics[name]
		ts := TopicStatus{Topic: name, Partitions: len(t.partitions), CutOver: t.state.Stage == config.MirrorDone}
		for _, p := range t.partitions {
			if ts.Bytes += p.bytes; !ts.CutOver {
				ts.Lag += max(p.end-p.next(), 0)
				if asOf := p.fresh.asOf; ts.CompleteAsOf.IsZero() || !asOf.IsZero() && asOf.Before(ts.CompleteAsOf) {
					ts.CompleteAsOf = asOf
				}
			}
		}
		s.Topics = append(s.Topics, ts)
	}
	return s
}

// Totals sums the topics' bytes and lag.
func (s Status) Totals() (bytes, lag int64) {
	for _, t := range s.Topics {
		bytes, lag = bytes+t.Bytes, lag+t.Lag
	}
	return bytes, lag
}

func (r *run) warn(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if text := fmt.Sprintf(format, args...); !r.warned[text] && r.Warn != nil {
		r.warned[text] = true
		r.Warn(text)
	}
}

// permanentError is a failure that trying again will not cure.
type permanentError struct{ error }

func permanent(format string, args ...any) error { return permanentError{fmt.Errorf(format, args...)} }

// causes takes apart what errors.Join has put together.
func causes(err error) (all []error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok { // Only the top of the tree is meant.
		for _, e := range joined.Unwrap() {
			all = append(all, causes(e)...)
		}
	}
	if err != nil && len(all) == 0 {
		return []error{err}
	}
	return all
}

func firstFatal(err error) error {
	for _, cause := range causes(err) {
		_, refused := errors.AsType[permanentError](cause)
		if code, coded := errors.AsType[*kerr.Error](cause); refused || coded && !code.Retriable {
			return cause
		}
	}
	return nil
}

// wrap adds to a failure what it concerns, and adds the broker's own words, if any.
func wrap(subject string, err error, message string) error {
	if err != nil && message != "" {
		err = errcode.FromReply(errcode.Of(err), &message)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", subject, err)
	}
	return nil
}
