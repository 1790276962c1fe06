// Package dev is the three-node cluster of `tidemark dev`, with the remote control
// and the console's buttons that stop and start its nodes. Each node has a
// lock that orders those.
package dev

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"strconv"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
	"github.com/tidemark-log/tidemark/internal/web"
)

// Nodes is the size of the cluster. The ids count from 1.
const Nodes = 3

// Ports are the loopback ports that the cluster uses, given by the first.
type Ports int

// MaxPort is the highest first port that leaves room for the rest.
const MaxPort = 65535 - controllerOffset - Nodes - 2

const controllerOffset = 100

func (p Ports) at(offset int32) string {
	return net.JoinHostPort("127.0.0.1", strconv.Itoa(int(p)+int(offset)))
}

// Broker returns the address for a node's clients.
func (p Ports) Broker(id int32) string { return p.at(id - 1) }

// Console returns the address of the web console.
func (p Ports) Console() string { return p.at(controllerOffset + Nodes + 1) }

// SchemaRegistry returns the address of the registry's REST API.
func (p Ports) SchemaRegistry() string { return p.at(controllerOffset + Nodes + 2) }

// Brokers returns every node's address for clients.
func (p Ports) Brokers() []string { return []string{p.Broker(1), p.Broker(2), p.Broker(3)} }

func (p Ports) controller(id int32) string { return p.at(controllerOffset + id - 1) }
func (p Ports) remote() string             { return p.at(controllerOffset + Nodes) }

// Options say where the cluster lives.
type Options struct {
	Ports  Ports
	Dir    string
	Logger *slog.Logger
}

// Cluster is a running cluster.
type Cluster struct {
	nodes    []*member // node i+1 is at index i
	remote   *wire.Server
	console  *web.Server
	registry *web.Server
	traffic  *traffic
}

// BusyError says that one of the cluster's ports is taken.
type BusyError struct{ Err error }

func (e BusyError) Error() string { return e.Err.Error() }

// Start returns once all nodes serve clients. The caller must Stop the cluster.
func Start(ctx context.Context, o Options) (*Cluster, error) {
	var layout config.Layout
	for id := int32(1); id <= Nodes; id++ {
		place := config.Placement{
			ID: id, LogDirs: filepath.Join(o.Dir, fmt.Sprintf("node-%d", id)), Broker: o.Ports.Broker(id), Controller: o.Ports.controller(id),
		}
		if err := errors.Join(checkFree(place.Broker), checkFree(place.Controller)); err != nil {
			return nil, BusyError{err}
		}
		layout.Nodes = append(layout.Nodes, place)
	}
	listener, err := wire.TCP().Listen(o.Ports.remote())
	if err != nil {
		return nil, BusyError{err}
	}
	socket, err := wire.TCP().Listen(o.Ports.Console())
	if err != nil {
		return nil, BusyError{errors.Join(err, listener.Close())}
	}
	registry, err := wire.TCP().Listen(o.Ports.SchemaRegistry())
	if err != nil {
		return nil, BusyError{errors.Join(err, listener.Close(), socket.Close())}
	}
	c := &Cluster{traffic: newTraffic(o.Ports.Brokers(), o.Logger)}
	c.remote = wire.NewServer(wire.Options{Handler: wire.Dispatch(c.remoteRoute()), Logger: o.Logger})
	if err := c.startNodes(ctx, layout, o.Logger); err != nil {
		return nil, errors.Join(err, listener.Close(), socket.Close(), registry.Close(), c.stopNodes())
	}
	c.remote.Serve(listener, wire.ListenerOptions{Name: "DEV"})
	c.serveHTTP(socket, registry, o.Logger)
	return c, nil
}

func checkFree(address string) error {
	listener, err := wire.TCP().Listen(address)
	if err != nil {
		return err
	}
	return listener.Close()
}

// Stop stops every node cleanly.
func (c *Cluster) Stop() error {
	c.remote.Close()
	c.console.Close()
	c.registry.Close()
	c.traffic.close()
	return c.stopNodes()
}
