package remote

import (
	"context"
	"slices"

	"github.com/tidemark-log/tidemark/internal/storage/bucket"
)

// add appends an entry to a manifest, and writes the pages that it completes.
func (l *Log) add(ctx context.Context, m *Manifest, e Entry) error {
	m.Entries, m.Next = append(m.Entries, e), e.Next
	for run := foldable(m.Entries); run != nil; run = foldable(m.Entries) {
		page := summarize(run)
		page.Name = objectName(page.Base, page.Next, l.epoch, pageSuffix)
		if err := bucket.Write(ctx, l.tier.Store, l.prefix+objectsFolder+page.Name, encode(run)); err != nil {
			return err
		}
		m.Entries = append(m.Entries[:len(m.Entries)-len(run)], page)
	}
	return nil
}

// unfold puts a page's entries in the place of the i-th entry.
func (r *reader) unfold(i int) error {
	entries, err := r.page(r.m.Entries[i])
	if err == nil {
		r.m.Entries = slices.Concat(r.m.Entries[:i], entries, r.m.Entries[i+1:])
	}
	return err
}

// trim raises the start of the reader's manifest.
func (r *reader) trim(start int64) error {
	m := r.m
	if start <= m.Start {
		return nil
	}
	if start >= m.Next {
		m.restart(start)
		return nil
	}
	for m.Start = start; ; {
		if m.Entries = m.Entries[covering(m.Entries, start):]; m.Entries[0].Level == 0 {
			break
		}
		if err := r.unfold(0); err != nil {
			return err
		}
	}
	m.Epochs.TruncateFromStart(start)
	return nil
}

// cut lowers the end of the reader's manifest, to an offset after its start.
func (r *reader) cut(next int64) error {
	m := r.m
	for {
		last := covering(m.Entries, next-1)
		m.Entries = m.Entries[:last+1]
		if e := &m.Entries[last]; e.Next == next {
			break
		} else if e.Level == 0 {
			e.Next, e.Bytes = next, 0 // Counting too little can only delay deletion.
		} else if err := r.unfold(last); err != nil {
			return err
		}
	}
	m.Next, m.Adopted = next, min(m.Adopted, next)
	m.Epochs.TruncateFromEnd(next)
	return nil
}

// path returns the entries that cover an offset, from the top down to level 0. It is empty if there are none.
func (m *Manifest) path(offset int64, page func(Entry) ([]Entry, error)) (path []Entry, err error) {
	for entries := m.Entries; err == nil; {
		i := covering(entries, offset)
		if i == len(entries) || entries[i].Base > offset {
			break
		}
		if path = append(path, entries[i]); entries[i].Level == 0 {
			break
		}
		entries, err = page(entries[i])
	}
	return path, err
}

// pagesInOrder returns page for a pass through the whole log. It keeps only the last page of each
// level, so the pass neither fills the cache nor evicts what consumers read.
func (r *reader) pagesInOrder() func(Entry) ([]Entry, error) {
	var last [maxLevel]struct {
		name    string
		entries []Entry
	}
	return func(e Entry) ([]Entry, error) {
		kept := &last[e.Level]
		if kept.name != e.Name {
			entries, err := r.object(e).readPage(r.ctx)
			if err != nil {
				return nil, err
			}
			kept.name, kept.entries = e.Name, entries
		}
		return kept.entries, nil
	}
}

// entryAt returns the entry of level 0 that covers an offset, which must be in the manifest.
func (r *reader) entryAt(offset int64) (Entry, error) {
	path, err := r.m.path(offset, r.page)
	if err != nil {
		return Entry{}, err
	}
	return path[len(path)-1], nil
}

// walk visits the entries of every level in order, a page before its entries. It enters a page only if visit agrees.
func (r *reader) walk(entries []Entry, visit func(Entry) (enter bool, err error)) error {
	for _, e := range entries {
		enter, err := visit(e)
		if err == nil && enter && e.Level > 0 {
			var below []Entry
			if below, err = r.page(e); err == nil {
				err = r.walk(below, visit)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}
