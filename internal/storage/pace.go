package storage

import "context"

// Pace throttles background work: it is called with the bytes just handled, and may wait. An
// error ends the work. A nil Pace does not throttle.
type Pace func(ctx context.Context, bytes int) error

// pacer calls a Pace for every so many bytes, and ends the work when its context or log does.
type pacer struct {
	ctx   context.Context
	pace  Pace
	log   *logState
	bytes int
}

// interrupted wraps the errors of a pacer, so that they are not taken for the disk's.
type interrupted struct{ error }

func (p *pacer) step(bytes int) error {
	if p.bytes += bytes; p.bytes < scanWindow {
		return nil
	}
	return p.settle()
}

// settle accounts for the bytes not yet reported.
func (p *pacer) settle() error {
	err := p.ctx.Err()
	if err == nil && p.pace != nil && p.bytes > 0 {
		err = p.pace(p.ctx, p.bytes)
	}
	if p.bytes = 0; err == nil {
		err = p.log.Err()
	}
	if err != nil {
		return interrupted{err}
	}
	return nil
}
