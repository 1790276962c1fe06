// Package restore brings a cluster, or some of its topics, back from a bucket.
//
// It only reads the bucket, and only adds to the target. It keeps no state of its own:
// each topic's config.RestoreKey says where it came from and whether it is finished, so
// a restore that was interrupted is simply run again. The records never pass through
// here, since each partition's leader takes them from the bucket.
package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/admin/ops"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
	"github.com/tidemark-log/tidemark/internal/storage/backup"
	"github.com/tidemark-log/tidemark/internal/storage/bucket"
	"github.com/tidemark-log/tidemark/internal/storage/remote"
)

// requestsAtOnce bounds the concurrent requests to the bucket, and for groups.
const requestsAtOnce = 16

// The parts of a backup that can be skipped.
const (
	Settings = "settings"
	Users    = "users"
	ACLs     = "acls"
	Quotas   = "quotas"
	Offsets  = "offsets"
)

// Parts lists them.
func Parts() []string { return []string{Settings, Users, ACLs, Quotas, Offsets} }

// Options say what to restore, from where and to where.
type Options struct {
	From bucket.Store
	// Backup is the id of a backup or of its cluster. It may be empty if only one fits.
	Backup string
	// Topics are names or ids. Without any, the whole cluster is restored.
	Topics []string
	// As is another name for the one topic.
	As string
	// Configs override the topics' own settings.
	Configs map[string]string
	Skip    []string // of Parts
	Key     string   // the passphrase of the credentials

	// To is nil for a plan that only looks at the bucket.
	To   *ops.Client
	View *cluster.View
	// Leaders returns the state of every partition that has a leader.
	Leaders func(context.Context) []status.Replica
}

// State is what a restore does with a topic.
type State string

// The states of a topic.
const (
	New        State = "new"
	Unfinished State = "unfinished" // an earlier run began it
	Restored   State = "restored"
	NameTaken  State = "name-taken" // by another topic, which stays
	Live       State = "live"       // it is the target's own
)

// Topic is one topic of a Plan.
type Topic struct {
	Name       string `json:"topic"` // on the target
	ID         string `json:"sourceId"`
	Partitions int32  `json:"partitions"`
	State      State  `json:"state"`
	// LeftOut is set if its records were not being uploaded.
	LeftOut bool `json:"leftOut"`
	// Offsets counts those from each partition's start to its end.
	Offsets    int64     `json:"offsets"`
	Bytes      int64     `json:"bytes"`
	LastUpload time.Time `json:"lastUpload,omitzero"`

	source  backup.Topic
	ends    []int64
	commits []backup.Commit
	// outgrown is set if the source has gained partitions since the target's topic was created.
	outgrown bool
}

// Plan is what a backup holds, and what of that the target lacks.
type Plan struct {
	Cluster      string    `json:"cluster"`
	Backup       string    `json:"backup"`
	MetadataTime time.Time `json:"metadataTime"`
	OffsetsTime  time.Time `json:"offsetsTime,omitzero"`
	Topics       []*Topic  `json:"topics"`
	// Deleted are further topics, which come back only if they are named.
	Deleted []backup.Topic `json:"deleted"`
	Groups  int            `json:"groups"`
	// Adds counts, by part, what is to be added to the target. Offsets are not among them.
	Adds map[string]int `json:"adds"`
	// Notes tell what will differ from the source. Obstacles keep the restore from starting.
	Notes     []string `json:"notes"`
	Obstacles []string `json:"obstacles"`

	opts   Options
	backup *backup.Backup
	steps  []func(context.Context) error
}

// Prepare reads the backup and the target, and changes nothing.
func Prepare(ctx context.Context, opts Options) (*Plan, error) {
	p := &Plan{opts: opts, Topics: []*Topic{}, Deleted: []backup.Topic{}, Adds: map[string]int{}, Notes: []string{}, Obstacles: []string{}}
	if err := p.choose(ctx, time.Now()); err != nil {
		return nil, err
	}
	for _, step := range []func(context.Context) error{p.measure, p.readOffsets, p.compareTopics, p.checkBrokers, p.planAccess} {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (p *Plan) note(format string, args ...any) {
	p.Notes = append(p.Notes, fmt.Sprintf(format, args...))
}

func (p *Plan) refuse(format string, args ...any) {
	p.Obstacles = append(p.Obstacles, fmt.Sprintf(format, args...))
}

func (p *Plan) skips(part string) bool { return slices.Contains(p.opts.Skip, part) }

func (p *Plan) inState(states ...State) []*Topic {
	return slices.DeleteFunc(slices.Clone(p.Topics), func(t *Topic) bool { return !slices.Contains(states, t.State) })
}

// measure reads what the bucket has of each partition.
func (p *Plan) measure(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(requestsAtOnce)
	found := map[*Topic][]remote.Description{}
	for _, t := range p.Topics {
		partitions := make([]remote.Description, t.Partitions)
		found[t] = partitions
		for i := range t.Partitions {
			group.Go(func() (err error) {
				partitions[i], err = remote.Describe(ctx, p.opts.From, remote.Location{Cluster: p.Cluster, TopicID: t.source.ID, Partition: i})
				if err != nil && !errors.Is(err, bucket.ErrNotFound) {
					return fmt.Errorf("%s-%d: %w", t.source.Name, i, err)
				}
				return nil
			})
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for _, t := range p.Topics {
		for _, d := range found[t] {
			t.Offsets, t.Bytes, t.ends = t.Offsets+d.Next-d.Start, t.Bytes+d.Bytes, append(t.ends, d.Next)
			if d.Written.After(t.LastUpload) {
				t.LastUpload = d.Written
			}
		}
		if len(p.opts.Topics) > 0 && t.LastUpload.IsZero() {
			p.refuse("The bucket has no records of %s.", t.source.Name)
		}
		p.noteStopped(t)
	}
	return nil
}

// noteStopped names a topic whose uploads were turned off. By its last upload alone it would pass for an idle one.
func (p *Plan) noteStopped(t *Topic) {
	if stopped := t.LeftOut || strings.EqualFold(t.source.Configs[copyDisableKey], "true"); stopped && !t.LastUpload.IsZero() {
		p.note("The uploads of %s were turned off, so the bucket lacks whatever was written to it after %s.", t.source.Name, t.LastUpload.Local().Format(time.DateTime))
	}
}

func (p *Plan) readOffsets(ctx context.Context) error {
	if p.skips(Offsets) {
		return nil
	}
	offsets, err := p.backup.ReadOffsets(ctx, p.opts.From)
	if err != nil {
		return fmt.Errorf("%w; to go on without them, add --skip offsets", err)
	}
	byID, groups := map[backup.ID]*Topic{}, map[string]bool{}
	for _, t := range p.Topics {
		byID[t.source.ID] = t
	}
	for _, c := range offsets.Commits {
		if t := byID[c.TopicID]; t != nil && c.Partition >= 0 && c.Partition < t.Partitions {
			t.commits, groups[c.Group] = append(t.commits, c), true
		}
	}
	p.OffsetsTime, p.Groups = offsets.Time, len(groups)
	for _, t := range p.Topics {
		p.noteMissing(t)
	}
	return nil
}

// noteMissing names the partitions that groups have read, and of which the bucket has nothing.
func (p *Plan) noteMissing(t *Topic) {
	var missing []int32
	for _, c := range t.commits {
		if !t.LeftOut && c.Offset > 0 && t.ends[c.Partition] == 0 {
			missing = append(missing, c.Partition)
		}
	}
	if slices.Sort(missing); len(missing) > 0 {
		p.note("Groups had read from partitions %v of %s, but the bucket has none of their records under %s/topics/%x/. They are restored empty.",
			slices.Compact(missing), t.source.Name, p.Cluster, t.source.ID[:])
	}
}

// marker returns the value of config.RestoreKey for a topic.
func (p *Plan) marker(t *Topic, done bool) string {
	marker := config.Restore{Stage: config.RestoreAdopting, Cluster: p.Cluster, TopicID: t.source.ID}
	if done {
		marker.Stage = config.RestoreDone
	}
	return marker.String()
}

// compareTopics finds the topics that the target has already.
func (p *Plan) compareTopics(ctx context.Context) error {
	if p.opts.To == nil {
		return nil
	}
	var existing []*cluster.Topic
	for _, t := range p.Topics {
		if p.opts.View.Topic(t.Name) != nil {
			existing = append(existing, &cluster.Topic{Name: t.Name})
		}
	}
	if err := p.opts.To.LoadConfigs(ctx, existing, config.RestoreKey); err != nil {
		return err
	}
	markers := map[string]string{}
	for _, t := range existing {
		markers[t.Name] = t.Configs[config.RestoreKey]
	}
	for _, t := range p.Topics {
		switch marker, exists := markers[t.Name]; {
		case t.State == Live:
		case !exists:
			if brokers := p.liveBrokers(); t.source.Factor > brokers {
				p.note("%s had %d copies, and gets %d: one on each live broker.", t.Name, t.source.Factor, brokers)
			}
		case marker == p.marker(t, false):
			t.State, t.outgrown = Unfinished, len(p.opts.View.Topic(t.Name).Partitions) < int(t.Partitions)
		case marker == p.marker(t, true):
			t.State = Restored
		default:
			t.State = NameTaken
		}
	}
	return nil
}

func (p *Plan) liveBrokers() int { return len(p.opts.View.Live(p.opts.View.BrokerIDs())) }

// checkBrokers makes sure that every broker looks in the source's bucket. Otherwise it would find each partition empty.
func (p *Plan) checkBrokers(context.Context) error {
	if p.opts.To == nil {
		return nil
	}
	if p.opts.View.Level < metadata.Level2 {
		p.refuse("A restore needs cluster level 2; see `tidemark cluster-level`.")
	}
	from := p.opts.From.URL()
	for _, b := range p.opts.View.Brokers {
		switch {
		case !b.Answers():
			p.note("Broker %d is down, so its settings are not checked.", b.ID)
		case b.Bucket == nil:
			p.refuse("Broker %d has no bucket. Set %s=%s in its file, and restart it.", b.ID, config.RemoteURLKey, from)
		case !config.SameBucket(b.Bucket.URL, from) && !config.SameBucket(b.Bucket.RestoreURL, from):
			p.refuse("Broker %d uses %s. Set %s=%s in its file, and restart it.", b.ID, b.Bucket.URL, config.RestoreURLKey, from)
		}
	}
	return nil
}

func newTopic(source backup.Topic, as string, live bool) *Topic {
	t := &Topic{Name: cmp.Or(as, source.Name), ID: source.ID.String(), Partitions: source.Partitions, State: New, LeftOut: !source.Uploaded, source: source}
	if live {
		t.State = Live
	}
	return t
}
