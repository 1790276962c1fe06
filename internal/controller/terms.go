package controller

import (
	"io"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

// nameTerm gives this term its random id, as soon as the cluster level has such
// records. By it a broker tells this history from one that was restored.
func (d *decision) nameTerm() {
	if d.named || d.image().Level() < metadata.Level2 {
		return
	}
	var id [16]byte
	if _, err := io.ReadFull(d.options.Random, id[:]); err == nil {
		d.write(d.image().NextTerm(id))
		d.named = true
	}
}
