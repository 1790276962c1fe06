package cli

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
)

var legalName = regexp.MustCompile(`^[a-zA-Z0-9._-]+$`)

// parseIDs reads numbers between separators, and refuses a repeated one.
func parseIDs(text, separator string) (cluster.IDs, error) {
	var ids cluster.IDs
	for item := range strings.SplitSeq(text, separator) {
		id, err := strconv.ParseUint(strings.TrimSpace(item), 10, 31)
		if err != nil {
			return nil, usagef("%q in %q is not an id: write numbers with %q between them", item, text, separator)
		}
		if ids.Has(int32(id)) {
			return nil, usagef("%q names %d twice", text, id)
		}
		ids = append(ids, int32(id))
	}
	return ids, nil
}

func deref[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}

func joinPartitions[T fmt.Stringer](ids []T, separator string) string {
	names := make([]string, len(ids))
	for i, id := range ids {
		names[i] = id.String()
	}
	return strings.Join(names, separator)
}

// named returns "node 1" or "nodes 1,2".
func named(noun string, ids cluster.IDs) string {
	return english.PluralWord(len(ids), noun, "") + " " + ids.String()
}

var commaOrCount = regexp.MustCompile(`,|\{\d*,\d*\}`)

// topicPattern compiles a pattern as Kafka's tools do: it must match the whole
// name, and a comma means "or", except in a count such as {1,3}.
func topicPattern(pattern string) (*regexp.Regexp, error) {
	plain := commaOrCount.ReplaceAllStringFunc(strings.ReplaceAll(strings.Trim(pattern, `"' `), " ", ""), func(match string) string {
		if match == "," {
			return "|"
		}
		return match
	})
	if _, err := regexp.Compile(plain); err != nil {
		return nil, usagef("%q is no regular expression (for every topic, write '.*'): %w", pattern, err)
	}
	return regexp.Compile("^(?:" + plain + ")$")
}
