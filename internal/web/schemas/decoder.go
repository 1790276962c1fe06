package schemas

import (
	"context"

	"github.com/tidemark-log/tidemark/internal/registry"
	"github.com/tidemark-log/tidemark/internal/registry/serde"
)

// Read is service.Service.Read, for the console's pages.
func (api *API) Read(ctx context.Context, query func(*registry.State) error) error {
	return api.service.Read(ctx, query)
}

// Decoder returns a decoder for one request, with the schemas that its user may see.
func (api *API) Decoder(ctx context.Context, access Access) *serde.Decoder {
	return &serde.Decoder{Load: func(ref serde.Ref, subject string) (found serde.Found, err error) {
		err = api.service.ReadAndParse(ctx, func(state *registry.State) error {
			e, missing := access.Find(state, ref, subject)
			if missing != nil {
				return nil
			}
			if found.Subject = e.Subject; state.Holds(subject, ref.ID, ref.GUID) {
				found.Subject = subject
			}
			found.Schema, err = state.Parse(e.Subject, e.Content)
			return err
		})
		return found, err
	}}
}
