package auth

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// Many of Kafka's secured files leave the controller or inter-broker listener
// without a login, which would be a way around that of the clients. On such a
// listener nodes log in all the same, by SCRAM, so no password crosses the network.

const (
	secretKey    = "tidemark.node.secret"
	anonymousKey = "tidemark.anonymous.listeners"
	// secretUser is the user whose password is the value of secretKey.
	secretUser     = "tidemark-node"
	minSecretBytes = 16
)

// ErrOpenPeer is the failure to dial a node that asks for no login where this one does.
var ErrOpenPeer = errors.New("that node asks for no login, so it would hand the cluster's data to anybody: " +
	"give every node the same " + secretKey + ", or give the listener a SASL protocol")

// nodeLogin is how nodes log in where the listener's protocol asks for nothing.
type nodeLogin struct {
	mechanism      string
	user, password string            // this node's; empty if it has none
	accepted       map[string]string // passwords by user
	reusedUser     string            // the user of the login that was taken from another listener
	stored         bool              // that listener accepts the metadata's users too
}

// findNodeLogin prefers the secret, and otherwise reuses the login of a SASL
// listener that nodes use.
func (g *Guard) findNodeLogin() (nodeLogin, error) {
	login := nodeLogin{mechanism: ScramSHA512, accepted: map[string]string{}}
	for _, name := range append([]string{g.config.InterBrokerListener}, g.config.ControllerListeners...) {
		_, mechanism := g.mechanismFor(name)
		if !usesSASL(g.config.Protocols[name]) || mechanism == OAuthBearer {
			continue
		}
		modules, err := g.modules(name, mechanism)
		if err != nil {
			return login, err
		}
		if own := ownModule(modules, mechanism).options; own["username"] != "" && own["password"] != "" {
			login.accepted = listedUsers(modules, mechanism)
			login.user, login.password, login.reusedUser = own["username"], own["password"], own["username"]
			login.accepted[login.user] = login.password
			if login.stored = mechanism != Plain; login.stored {
				login.mechanism = mechanism
			}
			break
		}
	}
	if secret := get(g.file, secretKey); len(secret) >= minSecretBytes {
		login.user, login.password, login.accepted[secretUser] = secretUser, secret, secret
	} else if secret != "" {
		return login, g.file.Errorf(secretKey, "use at least %d random characters, such as those of `openssl rand -hex 16`", minSecretBytes)
	}
	return login, nil
}

// clientsLogIn reports whether one of the broker's listeners lets in nobody
// without a login or a certificate.
func (g *Guard) clientsLogIn() bool {
	for name, l := range g.listeners {
		if l.authenticates && !g.forControllers(name) {
			return true
		}
	}
	return false
}

// needsLogin reports whether nodes should prove themselves on a listener of that name.
func (g *Guard) needsLogin(listener string) bool {
	return g.forNodes(listener) && (g.clientsLogIn() || g.forControllers(listener) && g.login.user == secretUser)
}

// allowsAnonymous reports whether the operator chose to serve anybody on a listener.
func (g *Guard) allowsAnonymous(listener string) bool {
	return slices.Contains(config.SplitList(strings.ToUpper(get(g.file, anonymousKey))), listener)
}

// addNodeLogin closes one of the nodes' listeners to strangers, if it is open
// while clients must log in.
func (g *Guard) addNodeLogin(built *listener, name string) error {
	if built.authenticates || !g.needsLogin(name) {
		return nil
	}
	switch built.refusesAnonymous = !g.allowsAnonymous(name); {
	case built.certificates: // Nodes show theirs.
		return nil
	case g.login.user == "" && built.refusesAnonymous && !g.config.Standalone():
		return g.noLogin(name)
	case g.login.user == "":
		return nil
	}
	image := metadata.Empty
	if g.login.stored {
		image = g.image
	}
	built.optional, built.ownUser, built.acceptsSecret = true, g.login.reusedUser, g.login.user == secretUser
	built.offered, built.mechanisms = []string{ScramSHA256, ScramSHA512}, map[string]mechanism{}
	for _, offered := range built.offered {
		built.mechanisms[offered] = newScramServer(offered, g.login.accepted, image)
	}
	return nil
}

func (g *Guard) noLogin(listener string) error {
	return g.file.Errorf(secretKey,
		"set it to the same random text on every node, or give the listener %s a SASL protocol: clients must log in, "+
			"but %[1]s asks for no login and would hand the cluster's data to anybody. To leave it open, name it in %s", listener, anonymousKey)
}

// admitAnonymous decides about a peer that has proved nothing on a guarded listener.
func (g *Guard) admitAnonymous(key int16) error {
	if g.image().Level() == metadata.Level1 {
		return nil // It may be a node of a release that does not log in here.
	}
	return fmt.Errorf("it sent a request (key %d) without authenticating to a listener that is kept for nodes, since clients must log in; "+
		"if it is a node, give every node the same %s; to serve anybody there, name the listener in %s", key, secretKey, anonymousKey)
}

// withNodeLogin has a client log in to a listener whose protocol asks for no SASL.
func (g *Guard) withNodeLogin(c Client, listener string) (Client, error) {
	needed := g.needsLogin(listener)
	byCertificate := usesTLS(g.config.Protocols[listener]) && g.showsCertificate(listener)
	c.loginRequired = needed && !g.allowsAnonymous(listener) && !byCertificate
	own := scram.Auth{User: g.login.user, Pass: g.login.password}
	switch {
	case own.User == "" && c.loginRequired && !g.config.Standalone():
		return Client{}, g.noLogin(listener)
	case own.User == "" || !needed && g.config.Broker:
	case g.login.mechanism == ScramSHA256:
		c.SASL, c.optional = own.AsSha256Mechanism(), true
	default:
		c.SASL, c.optional = own.AsSha512Mechanism(), true
	}
	return c, nil
}

// showsCertificate reports whether a TLS listener of that name may know this node
// by its certificate. Of a listener that only others serve, the settings do not
// say whether it asks for one.
func (g *Guard) showsCertificate(listener string) bool {
	if own := g.listeners[listener]; own != nil {
		return own.certificates
	}
	identity, _ := loadIdentity(g.config.ListenerSettings(listener))
	return identity != nil
}

// withoutLogin decides about a node that has declined an optional login. One of
// a release that knows only cluster level 1 cannot do otherwise.
func (c Client) withoutLogin(ctx context.Context, conn *wire.Client) error {
	if !c.loginRequired {
		return nil
	}
	resp, err := conn.Do(ctx, &kmsg.ApiVersionsRequest{Version: 3, ClientSoftwareName: "tidemark", ClientSoftwareVersion: "node"})
	if err != nil {
		return err
	}
	for _, f := range resp.(*kmsg.ApiVersionsResponse).SupportedFeatures {
		if f.Name == metadata.LevelFeature && f.MaxVersion == metadata.Level1 {
			return nil
		}
	}
	return ErrOpenPeer
}

// recognizeNodes has the listeners that nodes use tell them from anybody else.
func (g *Guard) recognizeNodes() (err error) {
	if g.login, err = g.findNodeLogin(); err != nil {
		return err
	}
	for _, l := range g.config.Listeners {
		if !g.forNodes(l.Name) {
			continue
		}
		if err := g.addOwnUser(g.listeners[l.Name], l); err != nil {
			return err
		}
		if err := g.addNodeLogin(g.listeners[l.Name], l.Name); err != nil {
			return err
		}
	}
	return nil
}
