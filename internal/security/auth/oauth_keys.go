package auth

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	jose "github.com/go-jose/go-jose/v4"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
)

// refetchInterval is the least time between two fetches, since any stranger can
// present a token with an unknown key id.
const refetchInterval = 5 * time.Second

// signingKeys is an identity provider's key set. It is fetched when a token
// needs it, so the provider being down does not keep a node from starting.
type signingKeys struct {
	source  *endpoint
	refresh time.Duration
	log     *slog.Logger
	set     atomic.Pointer[keySet]

	fetching vfs.Mutex
	tried    time.Time
}

type keySet struct {
	keys    []jose.JSONWebKey
	fetched time.Time
}

func newSigningKeys(s Settings, modules []loginModule, log *slog.Logger) (*signingKeys, error) {
	const key = oauthPrefix + "jwks.endpoint.url"
	if get(s, key) == "" {
		return nil, s.Errorf(key, "name the address of the keys that sign tokens; unsigned tokens are never accepted")
	}
	source, err := newEndpoint(s, key, ownModule(modules, OAuthBearer), log)
	if err != nil {
		return nil, err
	}
	k := &signingKeys{source: source, log: log, refresh: duration(s, oauthPrefix+"jwks.endpoint.refresh.ms", time.Millisecond, time.Hour)}
	k.set.Store(&keySet{})
	if source.file != "" {
		if err := k.fetch(context.Background()); err != nil {
			return nil, s.Errorf(key, "name a file of signing keys: %v", err)
		}
	}
	return k, nil
}

// find returns the keys that may have signed a token with that key id.
func (k *signingKeys) find(ctx context.Context, id string) []jose.JSONWebKey {
	set := k.set.Load()
	keys := set.withID(id)
	switch {
	case len(keys) == 0:
		k.fetching.Lock()
	case time.Since(set.fetched) < k.refresh || !k.fetching.TryLock():
		return keys
	}
	defer k.fetching.Unlock()
	if time.Since(k.tried) >= min(refetchInterval, k.refresh) {
		var err error
		if len(keys) > 0 {
			err = k.fetch(ctx)
		} else {
			err = withRetries(ctx, k.fetch) // Java's clients take a refused login for final.
		}
		if ctx.Err() == nil { // One client's leaving must not hold back the others.
			k.tried = time.Now()
		}
		if err != nil {
			k.log.Warn("The keys that sign tokens cannot be fetched, so those already known stay in use.", "error", err)
		}
	}
	return k.set.Load().withID(id)
}

func (s *keySet) withID(id string) []jose.JSONWebKey {
	return slices.DeleteFunc(slices.Clone(s.keys), func(key jose.JSONWebKey) bool { return id != "" && key.KeyID != id })
}

func (k *signingKeys) fetch(ctx context.Context) error {
	text, err := k.source.read(ctx)
	if err != nil {
		return err
	}
	var document struct{ Keys []json.RawMessage }
	if err := json.Unmarshal(text, &document); err != nil {
		return fmt.Errorf("it is not a JSON web key set: %w", err)
	}
	if document.Keys == nil {
		return errors.New(`it has no list of "keys"`)
	}
	set := &keySet{fetched: time.Now()}
	for _, raw := range document.Keys {
		// A key of an unknown kind must not spoil the others.
		if key, err := parseKey(raw); err == nil && key.IsPublic() && key.Use != "enc" {
			set.keys = append(set.keys, key)
		}
	}
	k.set.Store(set)
	return nil
}

// parseKey is as lax as Kafka's library. Providers pad their base64, and publish
// thumbprints and certificates that Go refuses, although no signature depends on them.
func parseKey(raw []byte) (key jose.JSONWebKey, err error) {
	var members map[string]any
	if err := json.Unmarshal(raw, &members); err != nil {
		return key, err
	}
	for _, name := range []string{"x5c", "x5t", "x5t#S256", "x5u"} {
		delete(members, name)
	}
	toURLAlphabet := strings.NewReplacer("=", "", "+", "-", "/", "_")
	for _, name := range []string{"n", "e", "x", "y"} {
		if number, ok := members[name].(string); ok {
			members[name] = toURLAlphabet.Replace(number)
		}
	}
	if raw, err = json.Marshal(members); err == nil {
		err = json.Unmarshal(raw, &key)
	}
	return key, err
}
