package metadata

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/errcode"
)

// maxTopicName leaves room for a partition number in a 255-byte file name.
const maxTopicName = 249

// CheckTopicName says why no topic can have this name, or returns nil. A name
// that passes is safe as part of a path.
func CheckTopicName(name string) error {
	illegal := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '.' && r != '_' && r != '-'
	}
	switch {
	case name == "" || name == "." || name == "..":
		return errcode.New(kerr.InvalidTopicException, "Topic name is invalid: %q is not allowed.", name)
	case len(name) > maxTopicName:
		return errcode.New(kerr.InvalidTopicException,
			"Topic name is invalid: it has %d characters, and at most %d are allowed.", len(name), maxTopicName)
	case strings.ContainsFunc(name, illegal):
		return errcode.New(kerr.InvalidTopicException,
			"Topic name is invalid: %q contains characters other than ASCII alphanumerics, '.', '_' and '-'.", name)
	}
	return nil
}
