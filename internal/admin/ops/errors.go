package ops

import (
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// ReplyError returns the error in a reply: the broker's message, the code's name
// and, for some codes, a hint at what to do.
func ReplyError(code int16, message *string) error {
	err := errcode.FromReply(code, message)
	if err == nil {
		return nil
	}
	typed := kerr.TypedErrorForCode(code)
	return errcode.New(typed, "%s", strings.TrimSpace(fmt.Sprintf("%s [%s] %s", *errcode.Message(err), typed.Message, hintFor(typed))))
}

func hintFor(code *kerr.Error) string {
	switch code {
	case kerr.RequestTimedOut, kerr.NotController:
		return "The controllers may have no majority: see `tidemark status`."
	case kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.ClusterAuthorizationFailed:
		return "Use --command-config to connect as a user who has that right."
	case kerr.NotEnoughReplicas, kerr.LeaderNotAvailable, kerr.CoordinatorNotAvailable:
		return "See `tidemark status` for the brokers that are missing."
	case kerr.TopicAlreadyExists:
		return "Add --if-not-exists to accept that."
	case kerr.UnknownTopicOrPartition:
		return "See `tidemark topics --list`."
	case kerr.NonEmptyGroup, kerr.GroupSubscribedToTopic:
		return "Stop its consumers first."
	case kerr.MessageTooLarge:
		return "Raise the topic's max.message.bytes, and the producer's with --command-property max.request.size=BYTES."
	}
	return ""
}

// WithHint is ReplyError for an error that the client library has decoded.
func WithHint(err error) error {
	if typed, ok := errors.AsType[*kerr.Error](err); ok {
		return ReplyError(typed.Code, nil)
	}
	return err
}
