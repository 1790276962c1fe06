package auth

import (
	"maps"
	"regexp"
	"strings"
	"testing"

	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/security/auth/authtest"
)

// FuzzJAAS checks that an error gives only a position and fixed words, and that
// what is read survives being written out and read again.
func FuzzJAAS(f *testing.F) {
	f.Add(authtest.JAAS(Plain, "node", "alice"))
	f.Add(`KafkaServer { a.B optional x='\101\n' /* c */ y=z; // d` + "\n};")
	f.Add("a.B required password=\"hush\x00\";")
	complaint := regexp.MustCompile(`^at line \d+, character \d+ of the JAAS text, write ([a-z ,'(){};=]+|valid text: save the file as UTF-8)$`)
	escaper := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	quote := func(s string) string { return ` "` + escaper.Replace(s) + `"` }
	f.Fuzz(func(t *testing.T, text string) {
		_, fileErr := parseJAASFile(text)
		modules, err := parseJAAS(text)
		for _, err := range []error{fileErr, err} {
			if err != nil && !complaint.MatchString(err.Error()) {
				t.Fatalf("the error may hold a password: %v", err)
			}
		}
		if err != nil {
			return
		}
		for _, m := range modules {
			line := quote(m.class) + " required"
			for name, value := range m.options {
				line += quote(name) + "=" + quote(value)
			}
			again, err := parseJAAS(line + ";")
			if err != nil || again[0].class != m.class || !maps.Equal(again[0].options, m.options) {
				t.Fatalf("%s reads as %q, %v", line, again, err)
			}
		}
	})
}

// FuzzSASL sends two messages to each mechanism. None of them knows a password.
func FuzzSASL(f *testing.F) {
	f.Add([]byte("\x00alice\x00guess"), []byte{})
	f.Add([]byte("n,,n=alice,r=abc"), []byte("c=biws,r=abc,p=AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="))
	f.Add([]byte("n,a=alice,\x01auth=Bearer eyJhbGciOiJFUzI1NiJ9.eyJzdWIiOiJhbGljZSJ9.AAAA\x01\x01"), []byte("\x01"))
	passwords := map[string]string{"alice": authtest.Password("alice")}
	oauth, err := newOAuthServer(Properties{Values: map[string]string{
		oauthPrefix + "jwks.endpoint.url": "file:" + authtest.File(f, `{"keys":[]}`),
		oauthPrefix + "expected.issuer":   "i", oauthPrefix + "expected.audience": "a",
	}}, nil, quiet())
	check(f, err)
	servers := []mechanism{plainServer(passwords), newScramServer(ScramSHA256, passwords, metadata.Empty), oauth}
	f.Fuzz(func(t *testing.T, first, second []byte) {
		for _, server := range servers {
			step := server.begin("")
			for _, message := range [][]byte{first, second} {
				_, proved, err := step(t.Context(), message)
				if proved != nil {
					t.Fatalf("%T let in %q", server, proved.user)
				}
				if err != nil {
					break
				}
			}
		}
	})
}

// FuzzMappingRules applies any rules to any subject.
func FuzzMappingRules(f *testing.F) {
	f.Add(`RULE:^CN=(.*?),OU=(\w+)\/x$/$1@\$$2/L, DEFAULT`, "CN=Ann,OU=ops/x")
	f.Fuzz(func(t *testing.T, text, subject string) {
		rules, err := parseMappingRules(text)
		if err != nil {
			return
		}
		if _, err := userOf(subject, append(rules, mappingRule{})); err != nil {
			t.Fatalf("DEFAULT must take every subject: %v", err)
		}
	})
}
