package cli

import (
	"fmt"
	"net"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/config"
)

// transportOptions says how to connect, given a client's properties.
func (c *connection) transportOptions(settings map[string]string) ([]kgo.Opt, error) {
	if protocol := settings["security.protocol"]; protocol != "" && !strings.EqualFold(protocol, config.Plaintext) {
		return nil, fmt.Errorf("security.protocol=%s is not supported", protocol)
	}
	dial := c.app.Dial
	if dial == nil {
		dial = (&net.Dialer{Timeout: reachTimeout}).DialContext
	}
	return []kgo.Opt{kgo.Dialer(dial)}, nil
}
