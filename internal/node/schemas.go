package node

import (
	"context"
	"fmt"
	"net"

	"github.com/tidemark-log/tidemark/internal/broker/replica"
	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
	"github.com/tidemark-log/tidemark/internal/registry/service"
	"github.com/tidemark-log/tidemark/internal/security/auth"
	"github.com/tidemark-log/tidemark/internal/web"
	"github.com/tidemark-log/tidemark/internal/web/schemas"
)

// registryConnections is far above the console's limit, since every application keeps some open.
const registryConnections = 4096

// newSchemaService is for every broker, even with its registry off: any may lead
// the registry's topic, or a topic that checks schema ids.
func (n *Node) newSchemaService() *service.Service {
	s := service.New(service.Options{
		Config: n.config.Load, Image: n.Image, Controller: n.client.Do, Dialer: n.toBrokers, Logger: n.opts.Logger,
		Partition: func(topicID [16]byte, index int32) (*replica.Partition, error) {
			return n.api.Replicas.Partition(topicID, index)
		},
	})
	n.api.Routes = append(n.api.Routes, s.Routes()...)
	if n.opts.SchemaRegistry || n.opts.Config.HTTP.SchemaRegistry != "" {
		n.schemaAPI = schemas.New(s, n.Image)
		n.api.SchemaRegistry = func(ctx context.Context, user *auth.Identity, req apikey.RESTRequest) (apikey.RESTResponse, error) {
			resp, err := n.schemaAPI.Serve(ctx, schemas.AccessOf(n.api.Guard, user), req)
			schemas.Audit(n.api.Guard.Audit, user, req.Method, req.Path, resp.Status)
			return resp, err
		}
	}
	return s
}

// ServeSchemaRegistry is ServeConsole for the registry's REST API.
func ServeSchemaRegistry(l net.Listener, current func() *Node, options web.Options) *web.Server {
	options.Guard = ofCurrent(current, nil, func(n *Node) *auth.Guard { return n.api.Guard })
	options.MaxConnections = registryConnections
	return web.Serve(l, options, []web.Route{schemas.Route(ofCurrent(current, nil, func(n *Node) *schemas.API { return n.schemaAPI }))})
}

func (n *Node) serveSchemaRegistry() error {
	address := n.opts.Config.HTTP.SchemaRegistry
	if address == "" {
		return nil
	}
	if n.schemaAPI == nil {
		n.opts.Logger.Info("Only brokers serve the schema registry, so this node ignores tidemark.schema.registry.listen.")
		return nil
	}
	options, scheme, err := n.webOptions(address)
	if err != nil {
		return err
	}
	if options.Certificates == nil && n.api.Guard.Authenticates() {
		n.opts.Logger.Warn("Without tidemark.http.tls.enable, the schema registry takes logins only from this machine.")
	}
	socket, err := n.opts.Network.Listen(address)
	if err != nil {
		return fmt.Errorf("the schema registry cannot use %s; free the port, or change `tidemark.schema.registry.listen`: %w", address, err)
	}
	n.onStop(ServeSchemaRegistry(socket, func() *Node { return n }, options).Close)
	n.opts.Logger.Info("The schema registry is listening", "address", scheme+"://"+socket.Addr().String())
	return nil
}
