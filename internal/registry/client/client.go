// Package client calls the schema registry through a cluster's brokers.
package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
	"github.com/tidemark-log/tidemark/internal/registry"
	"github.com/tidemark-log/tidemark/internal/registry/schema"
	"github.com/tidemark-log/tidemark/internal/registry/serde"
)

// callTimeout is longer than a broker waits for the registry's leader.
const callTimeout = 15 * time.Second

// ErrOff says that the cluster has no registry.
var ErrOff = errors.New("the cluster's schema registry is off: set tidemark.schema.registry.listen on its brokers")

// Client is not safe for concurrent use.
type Client struct {
	Dialer wire.Dialer
	// Cluster is asked for the brokers, of which the first that has a registry is used.
	Cluster kmsg.Requestor

	connection *wire.Client
	found      bool // some broker has had a registry
}

// Close closes the connection.
func (c *Client) Close() {
	if c.connection != nil {
		c.connection.Close()
		c.connection = nil
	}
}

func (c *Client) connect(ctx context.Context) error {
	cluster, err := (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}).RequestWith(ctx, c.Cluster)
	if err != nil {
		return err
	}
	var failures []error
	off := false
	for _, broker := range cluster.Brokers {
		address := net.JoinHostPort(broker.Host, strconv.Itoa(int(broker.Port)))
		err := c.try(ctx, address)
		if err == nil {
			c.found = true
			return nil
		}
		// Kafka, and a release without a registry, close the connection.
		off = off || errors.Is(err, kerr.UnsupportedVersion) || errors.Is(err, io.EOF)
		failures = append(failures, fmt.Errorf("%s: %w", address, err))
	}
	if off && !c.found {
		return ErrOff
	}
	return fmt.Errorf("no broker's schema registry answers: %w", errors.Join(failures...))
}

func (c *Client) try(ctx context.Context, address string) (err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout/3)
	defer cancel()
	if c.connection, err = c.Dialer.Dial(ctx, address); err == nil {
		_, err = c.send(ctx, apikey.RESTRequest{Method: http.MethodGet, Path: "/"})
	}
	return err
}

func (c *Client) send(ctx context.Context, req apikey.RESTRequest) (resp apikey.RESTResponse, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err = wire.CallJSON(ctx, c.connection, apikey.SchemaRegistry, req, &resp); err != nil {
		c.Close()
	}
	return resp, err
}

// Call sends body, unless it is nil, and decodes the answer into reply. A refusal
// is a *registry.Error. All but a deletion is sent again if the connection breaks.
func (c *Client) Call(ctx context.Context, method, path string, body, reply any) (err error) {
	req := apikey.RESTRequest{Method: method, Path: path}
	if body != nil {
		if req.Body, err = json.Marshal(body); err != nil {
			return err
		}
	}
	var resp apikey.RESTResponse
	for range 2 {
		if c.connection == nil {
			if err := c.connect(ctx); err != nil {
				return err
			}
		}
		if resp, err = c.send(ctx, req); err == nil || method == http.MethodDelete {
			break
		}
	}
	if err != nil {
		return err
	}
	if resp.Status == http.StatusOK {
		return json.Unmarshal(resp.Body, reply)
	}
	refusal := new(registry.Error)
	if err := json.Unmarshal(resp.Body, refusal); err != nil {
		return err
	}
	return refusal
}

// Get is Call for a GET.
func (c *Client) Get(ctx context.Context, path string, reply any) error {
	return c.Call(ctx, http.MethodGet, path, nil, reply)
}

// SubjectPath returns the path of a subject.
func SubjectPath(subject string) string { return "/subjects/" + url.PathEscape(subject) }

// Version returns a version of a subject, or its registry.Latest.
func (c *Client) Version(ctx context.Context, subject string, version int32, deleted bool) (e registry.Entry, err error) {
	err = c.Get(ctx, fmt.Sprintf("%s/versions/%d?deleted=%t", SubjectPath(subject), version, deleted), &e)
	return e, err
}

// Parse parses a content of a subject, and fetches all that it refers to.
func (c *Client) Parse(ctx context.Context, subject string, content registry.Content) (*schema.Schema, error) {
	imports, err := registry.Imports(subject, content.References, func(ref registry.VersionRef) (registry.Content, error) {
		e, err := c.Version(ctx, ref.Subject, ref.Version, true)
		return e.Content, err
	})
	if err != nil {
		return nil, err
	}
	return schema.Parse(content.Format(), content.Text, imports)
}

// Find returns the schema that a client of a subject means by an id or GUID. Its
// Subject is one that has it, and is the given one if that does.
func (c *Client) Find(ctx context.Context, ref serde.Ref, subject string) (e registry.Entry, err error) {
	path := fmt.Sprint("/schemas/ids/", ref.ID)
	if ref.GUID != (registry.GUID{}) {
		path = "/schemas/guids/" + ref.GUID.String()
	}
	query := "?deleted=true&subject=" + url.QueryEscape(subject)
	var subjects []string
	if err = c.Get(ctx, path+query, &e); err == nil {
		err = c.Get(ctx, path+"/subjects"+query, &subjects)
	}
	if e.Subject = subject; len(subjects) > 0 && !slices.Contains(subjects, subject) {
		e.Subject = subjects[0]
	}
	return e, err
}

// Decoder returns a decoder that finds schemas in the registry, if there is one.
func (c *Client) Decoder(ctx context.Context) *serde.Decoder {
	off := false
	return &serde.Decoder{Load: func(ref serde.Ref, subject string) (serde.Found, error) {
		if off {
			return serde.Found{}, nil
		}
		e, err := c.Find(ctx, ref, subject)
		if off = errors.Is(err, ErrOff); off || err != nil && registry.AsError(err).Code == registry.SchemaNotFound {
			return serde.Found{}, nil
		} else if err != nil {
			return serde.Found{}, err
		}
		parsed, err := c.Parse(ctx, e.Subject, e.Content)
		return serde.Found{Schema: parsed, Subject: e.Subject}, err
	}}
}
