package service

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
	"github.com/tidemark-log/tidemark/internal/registry"
	"github.com/tidemark-log/tidemark/internal/registry/serde"
)

const (
	// refreshInterval is how long after its deletion a schema may still be accepted.
	refreshInterval = time.Second
	// refreshTimeout is the most that a batch with known schemas waits, once in each interval.
	refreshTimeout = 200 * time.Millisecond
	// validateTimeout is the most that a batch waits to learn of a new schema.
	validateTimeout = 5 * time.Second
)

// CheckBatch refuses a valid batch if one of its records names no schema that is
// registered for the topic. It looks at the prefix, and does not decode the rest.
func (s *Service) CheckBatch(topic string, rules config.SchemaValidation, b batch.Batch) error {
	if now, then := time.Now().UnixNano(), s.validatedAt.Load(); time.Duration(now-then).Abs() > refreshInterval && s.validatedAt.CompareAndSwap(then, now) {
		ctx, cancel := context.WithTimeout(s.ctx, refreshTimeout)
		_ = s.sync(ctx) // Without a leader, the schemas that are known still pass.
		cancel()
	}
	check := func(state *registry.State) error { return checkRecords(state, topic, rules, b) }
	err := s.query(check)
	if _, unknown := errors.AsType[unknownSchema](err); !unknown {
		return err
	}
	ctx, cancel := context.WithTimeout(s.ctx, validateTimeout)
	defer cancel()
	err = s.Read(ctx, check)
	if _, unavailable := errors.AsType[*registry.Error](err); unavailable {
		// Producers retry after this code, and know that nothing was written.
		return errcode.New(kerr.NotEnoughReplicas, "The records' schemas cannot be checked. %v", err)
	}
	return err
}

// unknownSchema is a refusal that a newer state may not give.
type unknownSchema struct{ error }

func (e unknownSchema) Unwrap() error { return e.error }

func checkRecords(state *registry.State, topic string, rules config.SchemaValidation, b batch.Batch) error {
	keys, values := partCheck{part: serde.Key}, partCheck{part: serde.Value}
	index := 0
	for r, err := range b.Records() {
		if err == nil && rules.Keys {
			err = keys.check(state, topic, rules.Subjects, r.Key, r.Headers, index)
		}
		if err == nil && rules.Values {
			err = values.check(state, topic, rules.Subjects, r.Value, r.Headers, index)
		}
		if err != nil {
			return err
		}
		index++
	}
	return nil
}

// partCheck checks the keys, or the values, of one batch.
type partCheck struct {
	part   serde.Part
	passed []serde.Ref
}

func (c *partCheck) check(state *registry.State, topic string, others []string, data []byte, headers batch.Headers, index int) error {
	if data == nil {
		return nil
	}
	var header []byte
	for name, value := range headers.All() {
		if string(name) == c.part.Header() {
			header = value
		}
	}
	ref, _, ok := serde.RefOf(data, header)
	switch {
	case !ok:
		return errcode.New(kerr.InvalidRecord, "The %s of record %d has no schema id, which the topic %s demands.", c.part, index, topic)
	case slices.Contains(c.passed, ref):
		return nil
	case !isRegistered(state, ref, append([]string{c.part.Subject(topic)}, others...)):
		return unknownSchema{errcode.New(kerr.InvalidRecord, "The %s of record %d has the schema %v, which is not registered under the subject %s, as the topic demands.",
			c.part, index, ref, strings.Join(append([]string{c.part.Subject(topic)}, others...), " or "))}
	}
	c.passed = append(c.passed, ref)
	return nil
}

// isRegistered takes a name that ends in * as a prefix.
func isRegistered(state *registry.State, ref serde.Ref, subjects []string) bool {
	return slices.ContainsFunc(subjects, func(subject string) bool {
		prefix, isPrefix := strings.CutSuffix(registry.Qualify(registry.DefaultContext, subject), "*")
		if !isPrefix {
			return state.Holds(prefix, ref.ID, ref.GUID)
		}
		context, _ := registry.Split(prefix)
		for e := range ref.In(state, registry.Qualify(context, "")) {
			if !e.Deleted && strings.HasPrefix(e.Subject, prefix) {
				return true
			}
		}
		return false
	})
}
