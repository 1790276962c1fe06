package auth

import (
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// CheckCluster returns why this node's settings would give away what the rest of
// its cluster protects, or nil. It is for the first metadata that the node sees.
func (g *Guard) CheckCluster(image *metadata.Image) error {
	s := g.file
	authorized, loginAt := image.NumACLs() > 0, metadata.NoBroker
	for b := range image.Brokers() {
		if b.ID == g.config.ID {
			continue
		}
		authorized = authorized || b.Stated[config.AuthorizerKey] != ""
		for _, e := range b.Endpoints {
			if usesSASL(e.Protocol) {
				loginAt = b.ID
			}
		}
	}
	if authorized && g.config.Broker && g.authorizerUnset {
		return s.Errorf(config.AuthorizerKey, "set it, and super.users, as on the other brokers: the cluster uses ACLs, "+
			"and this broker would serve every record to every user. To turn ACLs off, write the key with no value")
	}
	if open := g.openListener(); open != "" && loginAt != metadata.NoBroker {
		if !g.config.Broker {
			return g.noLogin(open)
		}
		return s.Errorf("listeners", "secure them as on broker %d, whose clients log in: %s would hand the cluster's records to anybody. "+
			"To leave it open, name it in %s", loginAt, open, anonymousKey)
	}
	if zk := g.config.ZooKeeper; len(zk.Servers) > 0 && zk.Digest == "" && image.HasCredentials() {
		return s.Errorf("tidemark.zookeeper.digest", "set it to the same user:password on every broker: "+
			"the cluster has SCRAM users, and without it anybody who reaches ZooKeeper can read their keys")
	}
	return nil
}

// openListener names a listener for nodes that serves anybody although the
// operator has not said so, or returns "".
func (g *Guard) openListener() string {
	for _, configured := range g.config.Listeners {
		name := configured.Name
		if l := g.listeners[name]; g.forNodes(name) && !l.authenticates && !l.refusesAnonymous && !g.allowsAnonymous(name) {
			return name
		}
	}
	return ""
}
