package auth

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
)

// reloadInterval is the least time between two looks at the stores' files.
const reloadInterval = time.Second

// keys are one side's material for a handshake.
type keys struct {
	identity    *tls.Certificate    // or nil
	trusted     *x509.CertPool      // or nil, for the system's authorities
	authorities []*x509.Certificate // what trusted holds
}

// keyring keeps keys in step with their files. It looks when a handshake asks,
// so it needs no goroutine, and compares contents, so it works however a file
// is replaced.
type keyring struct {
	settings Settings
	log      *slog.Logger
	keys     atomic.Pointer[keys]

	reloading vfs.Mutex // A handshake that finds it held goes on with the keys in force.
	digest    [sha256.Size]byte
	checked   time.Time
}

func newKeyring(s Settings, log *slog.Logger) (*keyring, error) {
	r := &keyring{settings: s, log: log, checked: time.Now()}
	r.digest = r.digestFiles()
	return r, r.load()
}

func (r *keyring) load() error {
	identity, err := loadIdentity(r.settings)
	if err != nil {
		return err
	}
	authorities, err := loadAuthorities(r.settings)
	if err == nil {
		r.keys.Store(&keys{identity, poolOf(authorities), authorities})
	}
	return err
}

func (r *keyring) digestFiles() [sha256.Size]byte {
	// A file that cannot be read counts as empty, and load says why.
	keystore, _ := os.ReadFile(get(r.settings, keystoreKey))
	truststore, _ := os.ReadFile(get(r.settings, truststoreKey))
	return sha256.Sum256(append(keystore, truststore...))
}

func (r *keyring) current() *keys {
	if r.reloading.TryLock() {
		r.reloadIfChanged()
		r.reloading.Unlock()
	}
	return r.keys.Load()
}

func (r *keyring) reloadIfChanged() {
	if time.Since(r.checked) < reloadInterval {
		return
	}
	r.checked = time.Now()
	if digest := r.digestFiles(); digest != r.digest {
		r.digest = digest
		if err := r.load(); err != nil {
			r.log.Warn("A TLS store changed but cannot be used, so the old one stays in force.", "error", err)
		} else {
			r.log.Info("Reloaded the TLS stores.", "keystore", get(r.settings, keystoreKey))
		}
	}
}
