package console

import (
	"context"
	"errors"
	"time"

	"github.com/tidemark-log/tidemark/internal/admin/search"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/registry/serde"
)

// schemaTimeout bounds the wait for one schema.
const schemaTimeout = 2 * time.Second

var errRegistryOff = errors.New("the schema registry is off on this node; open the console of a broker that serves it")

// decoder decodes a topic's records for one request, with the schemas that its user may see.
type decoder struct {
	topic   string
	schemas serde.Decoder
	// failure is the first reason why a field that names a schema was taken as bytes.
	failure string
}

func (r *request) decoder(topic string) *decoder {
	api := r.registry()
	var unavailable error
	if api == nil && r.snapshot.Image.Topic(metadata.SchemasTopic) != nil {
		unavailable = errRegistryOff
	}
	load := func(ref serde.Ref, subject string) (serde.Found, error) {
		if api == nil || unavailable != nil {
			return serde.Found{}, unavailable
		}
		ctx, cancel := context.WithTimeout(r.Context(), schemaTimeout)
		defer cancel()
		found, err := api.Decoder(ctx, r.schemaAccess()).Load(ref, subject)
		if ctx.Err() != nil {
			unavailable = err // One wait is enough, however many ids the records have.
		}
		return found, err
	}
	return &decoder{topic: topic, schemas: serde.Decoder{Load: load}}
}

func (d *decoder) decode(r batch.Record) (key, value search.Field) {
	var keyHeader, valueHeader []byte
	for name, data := range r.Headers.All() {
		switch string(name) {
		case serde.Key.Header():
			keyHeader = data
		case serde.Value.Header():
			valueHeader = data
		}
	}
	return d.field(serde.Key, r.Key, keyHeader), d.field(serde.Value, r.Value, valueHeader)
}

func (d *decoder) field(part serde.Part, data, header []byte) search.Field {
	text, err := d.schemas.Decode(d.topic, part, data, header)
	if err != nil && d.failure == "" {
		d.failure = err.Error()
	}
	return search.Field{Data: data, JSON: text}
}
