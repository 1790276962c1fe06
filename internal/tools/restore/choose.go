package restore

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/tidemark-log/tidemark/internal/storage/backup"
)

// maxPartitions bounds what a damaged backup can make a plan allocate.
const maxPartitions = 1 << 20

// choose picks the backup and its topics. It never guesses between two that fit.
func (p *Plan) choose(ctx context.Context, now time.Time) error {
	all, err := backup.Find(ctx, p.opts.From)
	named := slices.DeleteFunc(slices.Clone(all), func(b backup.Backup) bool {
		return p.opts.Backup != "" && p.opts.Backup != b.ID && p.opts.Backup != b.Cluster
	})
	// A backup that cannot be read may be the one that is meant.
	if exact := len(named) == 1 && named[0].ID == p.opts.Backup; err != nil && !exact {
		if len(all) > 0 {
			err = fmt.Errorf("%w\nTo go on with a backup that can be read, name it with --backup:%s", err, list(all))
		}
		return err
	}
	if len(all) == 0 {
		return fmt.Errorf("%s holds no backup: give the URL that the brokers had as their `tidemark.remote.storage.url`", p.opts.From.URL())
	}
	own := map[string]bool{}
	if p.opts.View != nil {
		for _, t := range p.opts.View.Topics {
			own[t.ID] = true
		}
	}
	// The target writes a backup too. That is chosen only for want of another, to show how fresh it is.
	fitting := slices.DeleteFunc(slices.Clone(named), func(b backup.Backup) bool {
		return !slices.ContainsFunc(p.topicsOf(b, own, now), func(t backup.Topic) bool { return !own[t.ID.String()] })
	})
	if len(fitting) == 0 && len(p.opts.Topics) == 0 {
		fitting = named
	}
	switch {
	case len(named) == 0:
		return fmt.Errorf("there is no backup %q. The bucket has:%s", p.opts.Backup, list(all))
	case len(fitting) > 1:
		return fmt.Errorf("choose a backup with --backup:%s", list(fitting))
	case len(fitting) == 0:
		return fmt.Errorf("no backup has %s, other than as it is on the target. A deleted topic is kept only for `tidemark.remote.deleted.retention.ms`, "+
			"and only if it was uploaded", english.OxfordWordSeries(p.opts.Topics, "and"))
	}
	return p.take(&fitting[0], own, now)
}

func (p *Plan) take(b *backup.Backup, own map[string]bool, now time.Time) error {
	p.backup, p.Cluster, p.Backup, p.MetadataTime = b, b.Cluster, b.ID, b.Time
	chosen := map[backup.ID]bool{}
	for _, t := range p.topicsOf(*b, own, now) {
		if t.Partitions < 1 || t.Partitions > maxPartitions {
			return fmt.Errorf("the backup is damaged: it gives %s %d partitions", t.Name, t.Partitions)
		}
		if !chosen[t.ID] {
			p.Topics, chosen[t.ID] = append(p.Topics, newTopic(t, p.opts.As, own[t.ID.String()])), true
		}
	}
	if len(p.inState(Live)) > 0 {
		p.refuse("This is the target's own backup. Only a deleted topic can be restored from it, with --topic.")
	}
	for _, t := range b.Topics {
		if now.Before(t.Expires) && !chosen[t.ID] && (len(p.opts.Topics) == 0 || slices.Contains(p.opts.Topics, t.Name)) {
			p.Deleted = append(p.Deleted, t)
		}
	}
	return nil
}

// topicsOf returns the topics that are asked for, or none if the backup lacks one. A
// name never means one of the target's own, whose ids are given.
func (p *Plan) topicsOf(b backup.Backup, own map[string]bool, now time.Time) (topics []backup.Topic) {
	available := slices.DeleteFunc(slices.Clone(b.Topics), func(t backup.Topic) bool {
		if len(p.opts.Topics) == 0 {
			return !t.Deleted.IsZero()
		}
		return own[t.ID.String()] || !t.Deleted.IsZero() && !now.Before(t.Expires)
	})
	if len(p.opts.Topics) == 0 {
		return available
	}
	// Of several with one name, the live one comes first, and then the one deleted last.
	slices.SortStableFunc(available, func(a, b backup.Topic) int { return lastSeen(b, now).Compare(lastSeen(a, now)) })
	for _, wanted := range p.opts.Topics {
		i := slices.IndexFunc(available, func(t backup.Topic) bool { return t.Name == wanted || t.ID.String() == wanted })
		if i < 0 {
			return nil
		}
		topics = append(topics, available[i])
	}
	return topics
}

func lastSeen(t backup.Topic, now time.Time) time.Time {
	if t.Deleted.IsZero() {
		return now.AddDate(1, 0, 0) // Later than any broker's clock.
	}
	return t.Deleted
}

func list(backups []backup.Backup) string {
	var text strings.Builder
	for _, b := range backups {
		fmt.Fprintf(&text, "\n  %s, of cluster %s, with %s, as of %s", b.ID, b.Cluster, english.Plural(len(b.Topics), "topic", ""), b.Time.Local().Format(time.DateTime))
	}
	return text.String()
}
