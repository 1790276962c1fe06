// Package schemas serves the schema registry's REST API, as Confluent's clients
// expect it. The same routes answer over HTTP and, for the tidemark command,
// inside a request on a Kafka connection.
package schemas

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"mime"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"golang.org/x/sync/semaphore"

	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
	"github.com/tidemark-log/tidemark/internal/registry"
	"github.com/tidemark-log/tidemark/internal/registry/service"
	"github.com/tidemark-log/tidemark/internal/web"
)

const (
	contentType = "application/vnd.schemaregistry.v1+json"
	// maxBodyBytes leaves room for the largest schema with its quotes escaped.
	maxBodyBytes = 5 << 20
	// maxBodiesBytes bounds the bodies of all requests in progress.
	maxBodiesBytes = 64 << 20
)

// API is the REST API of one broker.
type API struct {
	service *service.Service
	image   func() *metadata.Image
	routes  *http.ServeMux
	bodies  *semaphore.Weighted
}

// New returns the API of a broker's part of the registry.
func New(s *service.Service, image func() *metadata.Image) *API {
	api := &API{service: s, image: image, routes: http.NewServeMux(), bodies: semaphore.NewWeighted(maxBodiesBytes)}
	for pattern, serve := range routes() {
		api.routes.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			c := w.(*call)
			c.request = r
			c.reply, c.err = serve(c)
		})
	}
	return api
}

// Route serves the API that current returns, which may be nil, on every path.
func Route(current func() *API) web.Route {
	return web.Route{Pattern: "/", Handle: func(w http.ResponseWriter, r *web.Request) error {
		api := current()
		if api == nil || r.Guard == nil {
			return web.ErrNoNode
		}
		// Only the cluster's metadata tells who may do what.
		image := api.image()
		if image.ClusterID == "" {
			return web.Errorf(http.StatusServiceUnavailable, "This node has not joined its cluster yet.")
		}
		if err := r.Guard.Enforces(image); err != nil {
			return web.Errorf(http.StatusForbidden, "Use the registry of a secured broker, since %s.", err)
		}
		status, body := api.serve(r.Request, Access{r.Identity.Principal, r.Allows})
		Audit(r.Guard.Audit, &r.Identity, r.Method, r.URL.RequestURI(), status)
		w.Header().Set("Content-Type", contentType)
		w.WriteHeader(status)
		_, _ = w.Write(body) // The client may have gone.
		return nil
	}}
}

// Serve answers a request that came on a Kafka connection.
func (api *API) Serve(ctx context.Context, access Access, req apikey.RESTRequest) (apikey.RESTResponse, error) {
	r, err := http.NewRequestWithContext(ctx, req.Method, req.Path, bytes.NewReader(req.Body))
	if err != nil {
		return apikey.RESTResponse{}, err
	}
	status, body := api.serve(r, access)
	return apikey.RESTResponse{Status: status, Body: body}, nil
}

func (api *API) serve(r *http.Request, access Access) (status int, body []byte) {
	c := &call{service: api.service, Access: access, query: r.URL.Query(), context: registry.DefaultContext}
	c.err = registry.Errorf(registry.RouteNotFound, "The registry has no route %.20s %.200s.", r.Method, r.URL.Path)
	if release, err := api.readBody(r, c); err != nil {
		c.err = err
	} else {
		api.routes.ServeHTTP(c, c.withoutContext(r))
		release()
	}
	if status = http.StatusOK; c.err != nil {
		refusal := registry.AsError(c.err)
		status, c.reply = refusal.Code.Status(), refusal
	}
	if text, ok := c.reply.(plainText); ok {
		return status, []byte(text)
	}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(c.reply) // Every reply has a JSON form.
	return status, bytes.TrimSuffix(out.Bytes(), []byte("\n"))
}

func (api *API) readBody(r *http.Request, c *call) (release func(), err error) {
	tooLarge := registry.Errorf(registry.RequestTooLarge, "The request is larger than the limit of %d bytes.", maxBodyBytes)
	size := r.ContentLength
	switch kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); {
	case size == 0:
		return func() {}, nil
	case size > maxBodyBytes:
		return nil, tooLarge
	case kind != "" && !strings.HasSuffix(kind, "json") && kind != "application/octet-stream":
		return nil, registry.Errorf(registry.UnsupportedMediaType, "Send the header Content-Type: %s.", contentType)
	case size < 0:
		size = maxBodyBytes
	}
	if err := api.bodies.Acquire(r.Context(), size); err != nil {
		return nil, err
	}
	if c.body, err = io.ReadAll(io.LimitReader(r.Body, maxBodyBytes+1)); err == nil && len(c.body) > maxBodyBytes {
		err = tooLarge
	}
	if err != nil {
		api.bodies.Release(size)
	}
	return func() { api.bodies.Release(size) }, err
}

// plainText is a reply that is sent as it is.
type plainText string

// call is one request. It is also the ResponseWriter that the ServeMux is given,
// and drops what that writes for a request with no route.
type call struct {
	Access
	service *service.Service
	request *http.Request
	query   url.Values
	body    []byte
	// context is the one that the path starts with, as in /contexts/.test/subjects.
	context string
	scoped  bool

	reply any
	err   error
}

func (*call) Header() http.Header         { return http.Header{} }
func (*call) Write(b []byte) (int, error) { return len(b), nil }
func (*call) WriteHeader(int)             {}

// withoutContext takes a context, and a final slash, off the path.
func (c *call) withoutContext(r *http.Request) *http.Request {
	path := strings.TrimSuffix(r.URL.EscapedPath(), "/")
	if rest, ok := strings.CutPrefix(path, "/contexts/"); ok {
		name, rest, _ := strings.Cut(rest, "/")
		name, _ = url.PathUnescape(name)
		path, c.context, c.scoped = "/"+rest, "."+strings.TrimPrefix(strings.Trim(name, ":"), "."), true
	}
	r = r.WithContext(r.Context())
	r.URL = &url.URL{RawPath: cmp.Or(path, "/")}
	r.URL.Path, _ = url.PathUnescape(r.URL.RawPath)
	return r
}

// flag takes "True" too, as Python writes it.
func (c *call) flag(name string) bool { return strings.EqualFold(c.query.Get(name), "true") }

// subject returns the path's subject, or the scope that a path without one stands for.
func (c *call) subject() string { return registry.Qualify(c.context, c.request.PathValue("subject")) }

func (c *call) version() (int32, error) {
	text := c.request.PathValue("version")
	if text == "latest" {
		return registry.Latest, nil
	}
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil || n < 1 && n != registry.Latest {
		return 0, registry.Errorf(registry.InvalidVersion, `The version %.40q is not "latest" or a number from 1 to 2147483647.`, text)
	}
	return int32(n), nil
}

// decode reads the body, and refuses with the given code.
func (c *call) decode(into any, code registry.Code) error {
	err := json.Unmarshal(bytes.TrimPrefix(c.body, []byte("\ufeff")), into)
	if e, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && e.Field != "" {
		return registry.Errorf(code, "The request's %s must be a %s, not a JSON %s.", e.Field[strings.LastIndexByte(e.Field, '.')+1:], e.Type.Kind(), e.Value)
	} else if err != nil {
		return registry.Errorf(registry.BadRequest, "The request is not a JSON object: %v.", err)
	}
	return nil
}

// page applies the offset and limit parameters. A negative limit is none.
func page[T any](c *call, all []T) []T {
	offset, _ := strconv.Atoi(c.query.Get("offset"))
	all = all[min(max(offset, 0), len(all)):]
	if limit, err := strconv.Atoi(c.query.Get("limit")); err == nil && limit >= 0 {
		all = all[:min(limit, len(all))]
	}
	return append([]T{}, all...)
}

// renamed returns a config with one key under another name.
func renamed(config registry.Config, from, to string) registry.Config {
	config = maps.Clone(config)
	if value, ok := config[from]; ok {
		delete(config, from)
		config[to] = value
	}
	return config
}
