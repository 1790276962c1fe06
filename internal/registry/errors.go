package registry

import (
	"errors"
	"fmt"
)

// Code is an error code of the REST API. Its first three digits are the HTTP status.
type Code int

// The codes.
const (
	BadRequest           Code = 400
	Forbidden            Code = 40301
	RouteNotFound        Code = 404
	SubjectNotFound      Code = 40401
	VersionNotFound      Code = 40402
	SchemaNotFound       Code = 40403
	SubjectSoftDeleted   Code = 40404
	SubjectNotDeleted    Code = 40405
	VersionSoftDeleted   Code = 40406
	VersionNotDeleted    Code = 40407
	ConfigNotFound       Code = 40408
	ModeNotFound         Code = 40409
	Incompatible         Code = 409
	RequestTooLarge      Code = 413
	UnsupportedMediaType Code = 415
	InvalidSchema        Code = 42201
	InvalidVersion       Code = 42202
	InvalidConfig        Code = 42203
	InvalidMode          Code = 42204
	NotPermitted         Code = 42205
	StillReferenced      Code = 42206
	InvalidSubject       Code = 42208
	StoreFailed          Code = 50001
	TimedOut             Code = 50002
	NoLeader             Code = 50004
)

// Status returns the HTTP status that goes with the code.
func (c Code) Status() int {
	if c > 999 {
		return int(c) / 100
	}
	return int(c)
}

// Error is a refusal, as the REST API sends it.
type Error struct {
	Code    Code   `json:"error_code"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return e.Message }

// Errorf returns an *Error.
func Errorf(code Code, format string, args ...any) error {
	const limit = 8000 // A message may quote a client's text.
	return &Error{code, fmt.Sprintf("%.*s", limit, fmt.Sprintf(format, args...))}
}

// AsError returns err as an *Error, or nil if it is nil. Any other error is the store's.
func AsError(err error) *Error {
	e, ok := errors.AsType[*Error](err)
	if err != nil && !ok {
		return &Error{StoreFailed, err.Error()}
	}
	return e
}
