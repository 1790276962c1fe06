package metadata

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

const maxNameLength = 249

// CheckTopicName returns INVALID_TOPIC_EXCEPTION unless Kafka allows the name.
// An allowed name is safe as part of a file's or a znode's path.
func CheckTopicName(name string) error {
	invalid := func(format string, args ...any) error {
		return errcode.New(kerr.InvalidTopicException, "Topic name is invalid: "+format, args...)
	}
	switch {
	case name == "":
		return invalid("the empty string is not allowed")
	case name == "." || name == "..":
		return invalid("'%s' is not allowed", name)
	case len(name) > maxNameLength:
		return invalid("the length of '%.249s...' is longer than the max allowed length %d", name, maxNameLength)
	case strings.ContainsFunc(name, illegalInName):
		return invalid("'%s' contains one or more characters other than ASCII alphanumerics, '.', '_' and '-'", name)
	}
	return nil
}

func illegalInName(r rune) bool {
	return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '.' && r != '_' && r != '-'
}

// CollidingTopic returns the name of the topic that is the same as name if dots
// are taken for underscores, as they are in Kafka's metrics, or "".
func (m *Image) CollidingTopic(name string) string {
	if m.Topic(undotted(name)) != nil {
		return undotted(name)
	}
	other, _ := m.dotted.Get(undotted(name))
	return other
}

func undotted(name string) string { return strings.ReplaceAll(name, ".", "_") }
