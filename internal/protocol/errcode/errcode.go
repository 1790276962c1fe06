// Package errcode ties Go errors to Kafka's error codes. It holds no state.
//
// Any layer may return a *kerr.Error as it is, or add a message for the user
// with New. The layer that answers a client reads both back with Of and
// Message.
package errcode

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
)

type coded struct {
	code    *kerr.Error
	message string
}

func (e *coded) Error() string { return e.message }
func (e *coded) Unwrap() error { return e.code }

// New returns an error that matches code under errors.Is and whose text is
// only the message, which should name the cause and the cure.
func New(code *kerr.Error, format string, args ...any) error {
	return &coded{code: code, message: fmt.Sprintf(format, args...)}
}

// Of returns the Kafka error code for err: 0 for nil, REQUEST_TIMED_OUT for an
// ended context, and UNKNOWN_SERVER_ERROR for an error that carries no code.
func Of(err error) int16 {
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[*kerr.Error](err); ok {
		return code.Code
	}
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		return kerr.RequestTimedOut.Code
	}
	return kerr.UnknownServerError.Code
}

// Message returns err's text for a reply's nullable message field. It is cut to the longest string
// that clients can read, as it may repeat a name of that length.
func Message(err error) *string {
	if err == nil {
		return nil
	}
	if bare, ok := err.(*kerr.Error); ok { //nolint:errorlint // A wrapped code has a better message of its own.
		return new(bare.Description)
	}
	text := err.Error()
	if len(text) > math.MaxInt16 {
		text = strings.ToValidUTF8(text[:math.MaxInt16], "")
	}
	return &text
}

// FromReply is the inverse of Of and Message.
func FromReply(code int16, message *string) error {
	typed := kerr.TypedErrorForCode(code)
	switch {
	case typed == nil:
		return nil
	case message == nil || *message == "":
		return typed
	default:
		return &coded{code: typed, message: *message}
	}
}

// Fields returns the error code and message that a response carries for err.
func Fields(err error) (int16, *string) { return Of(err), Message(err) }
