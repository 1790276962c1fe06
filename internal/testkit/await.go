package testkit

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/wait"
)

type fatal struct{ err error }

func (f fatal) Error() string { return fmt.Sprint(f.err) }

// Fatal makes Await return err at once.
func Fatal(err error) error { return fatal{err} }

// Await repeats try until it succeeds or ctx ends, when it reports the last
// failure.
func Await(ctx context.Context, try func() error) error {
	backoff := wait.Backoff{Min: time.Millisecond, Max: 25 * time.Millisecond}
	var last error
	for start := time.Now(); ; {
		err := try()
		if f, ok := errors.AsType[fatal](err); ok || err == nil {
			return f.err
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		if wait.Sleep(ctx, backoff.Since(start)) != nil {
			return fmt.Errorf("gave up waiting: %w", last)
		}
	}
}
