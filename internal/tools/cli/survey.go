package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"

	"github.com/tidemark-log/tidemark/internal/admin/ops"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// survey asks every node how it stands, starting from the bootstrap servers and more.
func (c *connection) survey(ctx context.Context, more ...string) (*ops.Survey, error) {
	settings, err := c.settings()
	if err != nil {
		return nil, err
	}
	security, err := c.security(settings)
	if err != nil {
		return nil, err
	}
	seeds, err := c.seeds(ctx, settings)
	if err != nil {
		return nil, err
	}
	seeds = slices.Compact(slices.Sorted(slices.Values(append(seeds, more...))))
	survey, err := ops.TakeSurvey(ctx, security.Dialer(dialOnly{wire.TCP(), c.app}, "tidemark-cli"), seeds)
	failures, unanswered := errors.AsType[ops.Unanswered](err)
	if !unanswered {
		return survey, err
	}
	return nil, c.unreachable(seeds, failures, func(failure error) error {
		if errors.Is(failure, io.EOF) {
			return fmt.Errorf("%w; if it is Apache Kafka, it cannot answer this command", c.diagnose(failure))
		}
		return c.diagnose(failure)
	})
}

// dialOnly is a network whose connections are opened as the run's others are.
type dialOnly struct {
	wire.Network
	app *app
}

func (d dialOnly) Dial(ctx context.Context, address string) (net.Conn, error) {
	return d.app.dial(ctx, "tcp", address)
}
