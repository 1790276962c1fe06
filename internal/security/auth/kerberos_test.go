package auth

import (
	"testing"
	"time"

	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/types"

	"github.com/tidemark-log/tidemark/internal/security/auth/authtest"
)

func TestPrincipalsAreMappedAsInKafka(t *testing.T) {
	for _, c := range []struct{ rules, principal, want string }{
		{"DEFAULT", "ann@HOME", "ann"},
		{"DEFAULT", "kafka/b1@HOME", "kafka"},
		{"DEFAULT", "ann@AWAY", ""},
		{"DEFAULT", "a/b/c@HOME", ""},
		{`RULE:[1:$1@$0](.*@AWAY)s/@.*//, DEFAULT`, "ann@AWAY", "ann"},
		{`RULE:[1:$1@$0](.*@AWAY)s/@.*//, DEFAULT`, "ann@AWAY.EVIL", ""},
		{`RULE:[1:$1@$0](.*@AWAY)s/@.*//, DEFAULT`, "ann/admin@AWAY", ""},
		{`RULE:[1:$1@$0](.*@AWAY)`, "ann@AWAY", ""},
		{`RULE:[2:$1-$2](App\..*)s/App\.(.*)/$1/g/L`, "App.Shop/H1@HOME", "shop-h1"},
		{`RULE:[1:$1]s/a/o/`, "banana@HOME", "bonana"},
		{`RULE:[1:$1]s/a/o/g/U`, "banana@HOME", "BONONO"},
		{`RULE:[1:$1]((ann|bob))s/.*/staff/,DEFAULT`, "bob@HOME", "staff"},
		{`RULE:[1:$1]s/.*//`, "ann@HOME", ""},
	} {
		names, err := newKerberosNames(Properties{Values: props{kerberosRulesKey: c.rules}}, "HOME")
		check(t, err)
		if got, err := names.userOf(types.ParseSPNString(c.principal)); got != c.want || (err == nil) != (c.want != "") {
			t.Errorf("%s makes %q of %s, not %q: %v", c.rules, got, c.principal, c.want, err)
		}
	}
	for _, rules := range []string{"RULE:[1:$2]", "RULE:^CN=(.*)$/$1/", "RULE:[1:$1](?!x)", "DEFAULTS"} {
		_, err := newKerberosNames(Properties{Values: props{kerberosRulesKey: rules}}, "HOME")
		wantError(t, err, kerberosRulesKey)
	}
}

// kerberosFixture is the server kafka/b1@HOME. Its keytab also has the key of web/b1.
type kerberosFixture struct {
	t      testing.TB
	keys   *keytab.Keytab
	server *kerberosServer
}

func newKerberosFixture(t testing.TB) kerberosFixture {
	f := kerberosFixture{t: t, keys: keytab.New()}
	for _, name := range []string{"kafka/b1", "web/b1"} {
		check(t, f.keys.AddEntry(name, "HOME", authtest.Secret, time.Now(), 1, etypeID.AES256_CTS_HMAC_SHA1_96))
	}
	data, err := f.keys.Marshal()
	check(t, err)
	module := loginModule{moduleFor(GSSAPI), props{"keyTab": authtest.File(t, data), "principal": "kafka/b1@HOME"}}
	f.server, err = newKerberosServer(Properties{Values: props{kerberosConfigKey: authtest.File(t, "")}}, []loginModule{module}, new(replayCache))
	check(t, err)
	return f
}

// begin returns the first message of a client with a ticket for ann@realm, who says that she is of HOME.
func (f kerberosFixture) begin(realm, service string, end time.Time) (*kerberosSession, []byte) {
	ann, start := types.NewPrincipalName(1, "ann"), time.Now().Add(-time.Hour)
	ticket, key, err := messages.NewTicket(ann, realm, types.NewPrincipalName(1, service), "HOME", types.NewKrbFlags(), f.keys,
		etypeID.AES256_CTS_HMAC_SHA1_96, 1, start, start, end, end)
	check(f.t, err)
	var granted messages.TGSRep
	granted.CName, granted.CRealm, granted.Ticket = ann, "HOME", ticket
	granted.DecryptedEncPart = messages.EncKDCRepPart{Key: key, AuthTime: time.Now(), EndTime: time.Now().Add(time.Hour)}
	client := new(kerberosClient)
	client.tickets.Store("b1", granted)
	session, message, err := client.Authenticate(f.t.Context(), "b1:9092")
	check(f.t, err)
	return session.(*kerberosSession), message
}

func TestKerberosTakesOnlyFreshTicketsForItself(t *testing.T) {
	f, later := newKerberosFixture(t), time.Now().Add(time.Hour)
	client, first := f.begin("HOME", "kafka/b1", later)
	step := f.server.begin("10.0.0.1")
	offer, _, err := step(t.Context(), first)
	check(t, err)
	_, answer, err := client.Challenge(offer)
	check(t, err)
	_, _, err = step(t.Context(), append(answer[:len(answer)-1:len(answer)-1], ^answer[len(answer)-1]))
	wantError(t, err, "not signed")
	if _, proved, err := step(t.Context(), answer); err != nil || proved.user != "ann" {
		t.Fatalf("logged in as %+v: %v", proved, err)
	}

	message := func(_ *kerberosSession, first []byte) []byte { return first }
	for want, message := range map[string][]byte{
		"used before":   first,
		"malformed":     first[:len(first)/2],
		`"ann@AWAY"`:    message(f.begin("AWAY", "kafka/b1", later)),
		`"web/b1@HOME"`: message(f.begin("HOME", "web/b1", later)),
		"expired":       message(f.begin("HOME", "kafka/b1", time.Now().Add(-2*maxClockSkew))),
	} {
		_, _, err := f.server.begin("10.0.0.1")(t.Context(), message)
		wantError(t, err, want)
	}
}

func FuzzKerberos(f *testing.F) {
	fixture := newKerberosFixture(f)
	_, first := fixture.begin("HOME", "kafka/b1", time.Now().Add(time.Hour))
	f.Add(first, []byte("\x05\x04\x00\xff\x00\x0c\xff\xff12345678\x01abc"), `RULE:[2:$1@$0](.*)s/@.*//g/L,DEFAULT`)
	f.Fuzz(func(t *testing.T, first, second []byte, rules string) {
		step := fixture.server.begin("10.0.0.1")
		for _, message := range [][]byte{first, second} {
			if _, proved, _ := step(t.Context(), message); proved != nil {
				t.Fatal("a login without the session's key")
			}
		}
		if names, err := newKerberosNames(Properties{Values: props{kerberosRulesKey: rules}}, "HOME"); err == nil {
			if user, err := names.userOf(types.ParseSPNString("kafka/b1@HOME")); err == nil && notSimple(user) {
				t.Fatalf("the user is %q", user)
			}
		}
	})
}
