package service

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
	"github.com/tidemark-log/tidemark/internal/registry"
)

// Change carries out the command that prepare returns, and returns once it is
// committed. Most commands register what is already there. Those, and refusals,
// are answered from this broker's copy, and never wait for the leader's turn.
func (s *Service) Change(ctx context.Context, prepare func(*registry.State) (registry.Command, error)) (result registry.Result, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var command registry.Command
	var records []registry.Record
	err = s.ReadAndParse(ctx, func(state *registry.State) (err error) {
		if command, err = prepare(state); err == nil {
			result, records, err = state.Decide(command)
		}
		return err
	})
	if err != nil || len(records) == 0 {
		return result, err
	}
	uncertain := false
	err = s.retry(ctx, func(ctx context.Context) error {
		o, err := s.send(ctx, command)
		switch result = o.Result; {
		case err != nil:
			return err
		case o.Refusal != nil:
			return o.Refusal
		case o.Uncertain == "":
			return nil
		}
		if uncertain = true; command.Op.Repeatable() {
			return errors.New(o.Uncertain)
		}
		return registry.Errorf(registry.NoLeader, "%s", o.Uncertain)
	})
	if uncertain && err != nil && registry.AsError(err).Code == registry.NoLeader {
		err = registry.Errorf(registry.TimedOut, "The change may or may not have been made. %v", err)
	}
	return result, err
}

// send has the leader decide. After an error the command has had no effect.
func (s *Service) send(ctx context.Context, c registry.Command) (o outcome, err error) {
	if s.opts.Image().Topic(metadata.SchemasTopic) == nil {
		if err := s.createTopic(ctx); err != nil {
			return o, err
		}
	}
	leader, err := s.leader()
	if err != nil {
		return o, err
	}
	if leader == nil {
		return s.serveChange(ctx, c)
	}
	connection, err := leader.changes.Client(ctx)
	if err != nil {
		return o, err
	}
	err = wire.CallJSON(ctx, connection, apikey.ChangeSchemas, c, &o)
	if _, answered := errors.AsType[*kerr.Error](err); err != nil && !answered {
		return outcome{Uncertain: "The leader did not answer: " + err.Error()}, nil
	}
	return o, err
}
