package auth

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	krbconfig "github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/jcmturner/gokrb5/v8/types"

	"github.com/tidemark-log/tidemark/internal/base/textfile"
)

const (
	kerberosConfigKey = "tidemark.kerberos.config"
	kerberosExample   = `com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true keyTab="FILE" principal="NAME@REALM";`
)

// kerberosLogin is what a Krb5LoginModule entry says.
type kerberosLogin struct {
	name         types.PrincipalName
	realm        string
	keytab       string // a path, or ""
	options      map[string]string
	config       *krbconfig.Config // empty if there is no krb5.conf
	defaultRealm string
}

func kerberosLoginOf(s Settings, modules []loginModule) (l kerberosLogin, err error) {
	if i := slices.IndexFunc(modules, func(m loginModule) bool { return m.is(moduleFor(GSSAPI)) }); i >= 0 {
		l.options = modules[i].options
	} else {
		return l, nil
	}
	if l.config, err = loadKerberosConfig(cmp.Or(get(s, kerberosConfigKey), os.Getenv("KRB5_CONFIG"))); err != nil {
		return l, s.Errorf(kerberosConfigKey, "%v", err)
	}
	l.name, l.realm = types.ParseSPNString(l.options["principal"])
	l.realm, l.defaultRealm = cmp.Or(l.realm, l.config.LibDefaults.DefaultRealm), cmp.Or(l.config.LibDefaults.DefaultRealm, l.realm)
	if !strings.EqualFold(l.options["useKeyTab"], "false") {
		l.keytab = strings.TrimPrefix(l.options["keyTab"], "file:")
	}
	return l, nil
}

func loadKerberosConfig(stated string) (*krbconfig.Config, error) {
	text, err := textfile.Read(cmp.Or(stated, "/etc/krb5.conf"))
	if stated == "" && errors.Is(err, fs.ErrNotExist) {
		return krbconfig.New(), nil
	} else if err != nil {
		return nil, err
	}
	config, err := krbconfig.NewFromString(text)
	if _, ignorable := errors.AsType[krbconfig.UnsupportedDirective](err); ignorable {
		err = nil // Such as those of Kerberos 4.
	}
	return config, err
}

func (l kerberosLogin) String() string { return l.name.PrincipalNameString() + "@" + l.realm }

// isAny reports whether a server is every principal in its keytab.
func (l kerberosLogin) isAny() bool { return l.options["principal"] == "*" }

// keys reads the keytab. Each login does, so that new keys need no restart.
func (l kerberosLogin) keys() (*keytab.Keytab, error) {
	data, err := os.ReadFile(l.keytab)
	if err != nil {
		return nil, fmt.Errorf("read the keytab: %w", err)
	}
	keys := keytab.New()
	parse := func() (err error) {
		defer recoverMalformed(&err)
		return keys.Unmarshal(data)
	}
	if parse() != nil { // The library's error holds the keys.
		return nil, fmt.Errorf("%s is not a keytab, or is cut short", l.keytab)
	}
	for _, e := range keys.Entries {
		if l.isAny() || e.Principal.Realm == l.realm && slices.Equal(e.Principal.Components, l.name.NameString) {
			return keys, nil
		}
	}
	return nil, fmt.Errorf("%s has no key of the principal %q: see `klist -k`", l.keytab, l)
}
