package node

import (
	"context"
	"path/filepath"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/controller"
	"github.com/tidemark-log/tidemark/internal/controller/quorum"
	"github.com/tidemark-log/tidemark/internal/controller/recovery"
	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// dumpReply is the metadata that each of a node's roles has.
type dumpReply struct {
	Node       int32             `json:"node"`
	Broker     *recovery.Dump    `json:"broker,omitempty"`
	Controller *recovery.Dump    `json:"controller,omitempty"`
	Active     bool              `json:"active,omitempty"`
	Members    []config.Voter    `json:"members,omitempty"`
	Orphans    []recovery.Orphan `json:"orphans,omitempty"`
}

// openCopy reads the metadata that the broker last acted on.
func (n *Node) openCopy() error {
	if n.store == nil {
		return nil
	}
	var dirs []string
	for _, dir := range n.store.Dirs() {
		if dir.Err == nil {
			dirs = append(dirs, dir.Path)
		}
	}
	n.copy = recovery.OpenCopy(n.opts.FS, dirs, n.opts.Config.ID, n.store.ClusterID(), n.opts.Logger)
	n.onStop(n.copy.Close)
	return nil
}

// recallIdentity reads from a log directory's own copy of the metadata what its identity.json said.
func (n *Node) recallIdentity(dir string) (clusterID, directoryID string) {
	source, err := recovery.ReadCopy(n.opts.FS, filepath.Join(dir, recovery.CopyFile))
	if err != nil || source.Node != n.opts.Config.ID || source.Image.Broker(source.Node) == nil {
		return "", ""
	}
	return source.Image.ClusterID, source.Image.Broker(source.Node).Directories[dir]
}

// offerRecovery serves the commands that recover metadata, whether or not the node has found a controller.
func (n *Node) offerRecovery() error {
	n.api.Routes = append(n.api.Routes, wire.JSONRoute(apikey.DumpMetadata, "DumpMetadata", n.dump))
	if n.client != nil {
		n.api.Routes = append(n.api.Routes, wire.JSONRoute(apikey.TakeBackTopic, "TakeBackTopic",
			func(ctx context.Context, _ *wire.Conn, topic controller.TakeBack) (struct{}, error) {
				return struct{}{}, n.client.TakeBack(ctx, topic)
			}))
	}
	return nil
}

func (n *Node) dump(context.Context, *wire.Conn, struct{}) (reply dumpReply, err error) {
	reply = dumpReply{Node: n.opts.Config.ID, Active: n.Controlling()}
	if n.copy != nil {
		reply.Broker = recovery.DumpOf(n.copy.Image())
		if reply.Orphans, err = n.orphans(); err != nil {
			n.opts.Logger.Warn("The logs that are set aside cannot be listed.", "error", err)
		}
	}
	if n.raft != nil {
		image := n.raft.Image()
		if reply.Controller = recovery.DumpOf(image); image.ClusterID != "" {
			reply.Members = quorum.Addresses(n.raft.Describe())
		}
	}
	return reply, nil
}

// statedAddress returns where the settings advertise a listener, or "".
func statedAddress(cfg *config.Node, listener string) string {
	for _, l := range cfg.Listeners {
		if l.Name == listener {
			return l.Advertised
		}
	}
	return ""
}
