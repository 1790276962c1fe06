package cli

import (
	"context"
	"net"
	"regexp"
	"strconv"
	"strings"

	"github.com/tidemark-log/tidemark/internal/ops"
)

var legalName = regexp.MustCompile(`^[a-zA-Z0-9._-]+$`)

// parseIDs reads numbers between separators, and refuses a repeated one.
func parseIDs(text, separator string) (ops.IDs, error) {
	var ids ops.IDs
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

func (c *cluster) topicNames(ctx context.Context) ([]string, error) {
	l, err := c.ops.Layout(ctx)
	if err != nil {
		return nil, err
	}
	return ops.TopicNames(l.Topics), nil
}

func (c *cluster) brokerNames(ctx context.Context) (names []string, err error) {
	l, err := c.ops.Layout(ctx)
	for _, b := range deref(l).Brokers {
		names = append(names, strconv.Itoa(int(b.NodeID)))
	}
	return names, err
}

func joinAddress(host string, port int32) string {
	return net.JoinHostPort(host, strconv.Itoa(int(port)))
}

func deref[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}
