package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// schemaRegistryRoute passes a REST call on, with the connection's user. The registry checks the ACLs.
func schemaRegistryRoute() route {
	const name = "SchemaRegistry"
	return route{key: apikey.SchemaRegistry, name: name, serve: func(c *call) {
		wire.JSONRoute(apikey.SchemaRegistry, name, func(ctx context.Context, _ *wire.Conn, req apikey.RESTRequest) (apikey.RESTResponse, error) {
			if c.SchemaRegistry == nil {
				return apikey.RESTResponse{}, errcode.New(kerr.UnsupportedVersion, "The schema registry is off on this broker.")
			}
			return c.SchemaRegistry(ctx, &c.session.peer.Identity, req)
		}).Handler(c.req)
	}}
}
