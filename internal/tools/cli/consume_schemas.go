package cli

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/registry/serde"
)

// decode fails if the registry cannot say, since the output would otherwise
// depend on its health. Data that does not fit its schema is printed as it is.
func (c *consumeTool) decode(r *kgo.Record) (d decoded, err error) {
	if d.key.Data, d.value.Data = r.Key, r.Value; c.decoder == nil {
		return d, nil
	}
	if d.key.JSON, err = c.decodePart(r, serde.Key, r.Key); err == nil {
		d.value.JSON, err = c.decodePart(r, serde.Value, r.Value)
	}
	return d, err
}

func (c *consumeTool) decodePart(r *kgo.Record, part serde.Part, data []byte) ([]byte, error) {
	var header []byte
	for _, h := range r.Headers {
		if h.Key == part.Header() {
			header = h.Value
		}
	}
	text, err := c.decoder.Decode(r.Topic, part, data, header)
	if err == nil {
		return text, nil
	}
	err = fmt.Errorf("the %s at offset %d of %s-%d: %w", part, r.Offset, r.Topic, r.Partition, err)
	if !errors.Is(err, serde.ErrMismatch) {
		return nil, fmt.Errorf("%w\nadd --raw to print records without decoding them", err)
	}
	if !c.warnedOfMismatch {
		c.warnedOfMismatch = true
		c.warn("%v. Such data is printed as it is.", err)
	}
	return nil, nil
}
