package batch

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// maxCulprits keeps the reply to a small request small.
const maxCulprits = 1000

// Culprit is a record for which its whole batch was refused.
type Culprit struct {
	Index   int32
	Message string
}

// Culprits returns the records that an error from Validate blames, if any, for
// the Produce reply's list of record errors.
func Culprits(err error) []Culprit {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.culprits
	}
	return nil
}

type refusal struct {
	cause    error
	culprits []Culprit
}

func (r *refusal) Error() string { return r.cause.Error() }
func (r *refusal) Unwrap() error { return r.cause }

func (r *refusal) add(index int32, code *kerr.Error, format string, args ...any) {
	if len(r.culprits) == maxCulprits {
		return
	}
	err := errcode.New(code, format, args...)
	r.culprits = append(r.culprits, Culprit{Index: index, Message: err.Error()})
	// As in Kafka, a bad timestamp outranks other faults.
	if r.cause == nil || code == kerr.InvalidTimestamp && !errors.Is(r.cause, code) {
		r.cause = err
	}
}
