package registry

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// DefaultContext holds the subjects whose names have no context. Any other is
// named ":.context:name", and ":.context:" stands for the context as a whole.
const DefaultContext = "."

// MaxSubjectBytes bounds a subject's name, with its context.
const MaxSubjectBytes = 1024

// Split returns a subject's context, with its dot, and its name there.
func Split(subject string) (context, name string) {
	if !strings.HasPrefix(subject, ":.") {
		return DefaultContext, subject
	}
	context, name, _ = strings.Cut(subject[1:], ":")
	return context, name
}

// Qualify puts a subject that names no context into one, and returns it in the
// spelling that the State knows.
func Qualify(context, subject string) string {
	if strings.HasPrefix(subject, ":.") {
		context, subject = Split(subject)
	}
	if context == DefaultContext && !strings.HasPrefix(subject, ":.") {
		return subject
	}
	return ":" + context + ":" + subject
}

func contextOf(subject string) string {
	context, _ := Split(subject)
	return context
}

// IsScope reports whether a name stands for a context, or if empty for the whole registry.
func IsScope(subject string) bool {
	_, name := Split(subject)
	return name == ""
}

// scopesOf returns where a subject's settings come from, nearest first.
func scopesOf(subject string) [3]string {
	return [3]string{subject, Qualify(contextOf(subject), ""), ""}
}

func checkSubject(subject string) error {
	if len(subject) > MaxSubjectBytes || !utf8.ValidString(subject) || strings.ContainsFunc(subject, unicode.IsControl) || strings.HasPrefix(subject, AllContexts) {
		return Errorf(InvalidSubject, "A subject's name must be at most %d bytes of UTF-8, without control characters, and not start with %s.", MaxSubjectBytes, AllContexts)
	}
	return nil
}
