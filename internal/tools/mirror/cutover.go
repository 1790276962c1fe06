package mirror

import (
	"context"
	"errors"
	"fmt"

	"github.com/tidemark-log/tidemark/internal/config"
)

// cutOver opens the topics to producers, if their copies are complete.
func (r *run) cutOver(ctx context.Context) error {
	// The keys come first, as comparing them is slow and the source might change meanwhile.
	for _, check := range []func(context.Context) error{r.compareKeys, r.copyAccess, r.checkComplete, r.copyGroups} {
		if err := r.retry(ctx, once(check)); err != nil {
			return err
		}
	}
	if err := r.checkDifferences(); err != nil {
		return fmt.Errorf("nothing was cut over, as %w", err)
	}
	return r.retry(ctx, once(r.release))
}

func (r *run) checkComplete(ctx context.Context) error {
	if err := r.discover(ctx); err != nil {
		return err
	}
	if len(r.inStage(""))+len(r.inStage(config.MirrorClaimed)) > 0 {
		return errChanging
	}
	if err := errors.Join(r.locate(ctx), r.listSource(ctx)); err != nil {
		return err
	}
	for _, p := range r.partitions() {
		switch {
		case p.held: // It is among the differences.
		case p.end != p.goal || p.at.End != p.end:
			return permanent("nothing was cut over, as the source's %s is still being written: stop its producers, and try again", p)
		case p.at.Stable < p.at.End:
			return permanent("nothing was cut over, as %s has a transaction open at offset %d, which nobody could end here: "+
				"let it end on the source, or abort it there, and try again. If it has ended there, its marker "+
				"was deleted before it was copied: delete the topic on the target, and mirror it again", p, p.at.Stable)
		}
	}
	return nil
}

// release returns once every leader takes writes.
func (r *run) release(ctx context.Context) error {
	if err := r.discover(ctx); err != nil {
		return err
	}
	if err := r.advance(ctx, config.MirrorCopying, config.MirrorDone); err != nil {
		return err
	}
	return r.probe(ctx, partitionsOf(r.inStage(config.MirrorDone)))
}
