package cli

import (
	"bytes"
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/admin/ops"
	"github.com/tidemark-log/tidemark/internal/registry"
	"github.com/tidemark-log/tidemark/internal/registry/client"
	"github.com/tidemark-log/tidemark/internal/registry/schema"
	"github.com/tidemark-log/tidemark/internal/registry/serde"
)

// recordEncoder turns keys and values that are JSON into what a schema's serializer writes.
type recordEncoder struct{ key, value partEncoder }

type partEncoder struct {
	subject, message string
	version          int32

	id     int32
	schema *schema.Schema // nil without a subject
}

func (e *recordEncoder) addTo(cmd *cobra.Command) {
	for part, p := range map[string]*partEncoder{"key": &e.key, "value": &e.value} {
		cmd.Flags().StringVar(&p.subject, part+"-subject", "", "take each "+part+" as JSON, and encode it with the schema of this `subject`")
		cmd.Flags().Int32Var(&p.version, part+"-version", registry.Latest, "that subject's `version`; -1 is the latest")
		cmd.Flags().StringVar(&p.message, part+"-message", "", "the `name` of its Protobuf message (default the first)")
	}
}

func (e *recordEncoder) load(ctx context.Context, conn *connection, cl *ops.Client) error {
	for _, p := range []*partEncoder{&e.key, &e.value} {
		if p.subject == "" {
			if p.message != "" || p.version != registry.Latest {
				return usagef("a version or a message goes with --key-subject or --value-subject")
			}
			continue
		}
		schemas, err := conn.schemaRegistry(cl)
		if err != nil {
			return err
		}
		if err := p.load(ctx, schemas); err != nil {
			return fmt.Errorf("the schema of %s: %w", p.subject, err)
		}
	}
	return nil
}

func (p *partEncoder) load(ctx context.Context, schemas *client.Client) error {
	defer schemas.Close()
	e, err := schemas.Version(ctx, p.subject, p.version, false)
	if err == nil {
		p.id = e.ID
		p.schema, err = schemas.Parse(ctx, e.Subject, e.Content)
	}
	return err
}

func (e *recordEncoder) encode(r *kgo.Record) (err error) {
	if r.Key, err = e.key.encode(r.Key); err == nil {
		r.Value, err = e.value.encode(r.Value)
	}
	return err
}

// skips reports whether a line that gave no record is a blank one between lines of JSON.
func (e *recordEncoder) skips(line []byte) bool {
	return (e.key.schema != nil || e.value.schema != nil) && len(bytes.TrimSpace(line)) == 0
}

// encode leaves a null as it is, so that tombstones can be written.
func (p *partEncoder) encode(text []byte) ([]byte, error) {
	if p.schema == nil || text == nil {
		return text, nil
	}
	data, err := p.schema.Encode(serde.AppendPrefix(nil, p.id), text, p.message)
	if err != nil {
		return nil, fmt.Errorf("it does not fit the schema of %s: %w", p.subject, err)
	}
	return data, nil
}
