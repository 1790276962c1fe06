package batch

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// maxRecordErrors keeps the reply to a small request small.
const maxRecordErrors = 1000

// RecordError is a record for which its whole batch was refused (KIP-467).
type RecordError struct {
	Index   int32
	Message string
}

// RecordErrors returns the records that an error from Validate blames, if any, for
// the Produce reply's list of record errors.
func RecordErrors(err error) []RecordError {
	if r, ok := errors.AsType[*invalidRecords](err); ok {
		return r.records
	}
	return nil
}

type invalidRecords struct {
	cause   error
	records []RecordError
}

func (r *invalidRecords) Error() string { return r.cause.Error() }
func (r *invalidRecords) Unwrap() error { return r.cause }

func (r *invalidRecords) add(index int32, code *kerr.Error, format string, args ...any) {
	if len(r.records) == maxRecordErrors {
		return
	}
	err := errcode.New(code, format, args...)
	r.records = append(r.records, RecordError{Index: index, Message: err.Error()})
	// As in Kafka, a bad timestamp outranks other faults.
	if r.cause == nil || code == kerr.InvalidTimestamp && !errors.Is(r.cause, code) {
		r.cause = err
	}
}
