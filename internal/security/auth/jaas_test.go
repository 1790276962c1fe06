package auth

import (
	"maps"
	"testing"

	"github.com/tidemark-log/tidemark/internal/security/auth/authtest"
)

func TestJAASLines(t *testing.T) {
	for text, want := range map[string]props{
		`a.B required;`: {},
		"a.B REQUIRED\n\tuser = \"x y\"  user_a-b.c=z ; ": {"user": "x y", "user_a-b.c": "z"},
		`a.B optional p="q\"\\;\101\t" /* no=1 */ r='s';`: {"p": "q\"\\;A\t", "r": "s"},
		`a.B required url="https://h/p" "user_a@b"="é";`:  {"url": "https://h/p", "user_a@b": "é"},
	} {
		modules, err := parseJAAS(text)
		if err != nil || len(modules) != 1 || !modules[0].is("B") || !maps.Equal(modules[0].options, want) {
			t.Errorf("%s reads as %q, %v", text, modules, err)
		}
	}
}

func TestBadJAASLinesAreLocatedAndNotQuoted(t *testing.T) {
	for text, want := range map[string]string{
		``:                                    "the name of a login module",
		`a.B password="hush-hush";`:           "required, requisite",
		`a.B required password="hush-hush"`:   "';' after the last option",
		`a.B required password="hush-hush;`:   "the closing quote",
		"a.B required\npassword=a hush-hush;": "line 2, character 21",
		`a.B required password=hush-hush; }`:  "the name of a login module",
		`a.B required password=“hush-hush”;`:  "a value in double quotes",
	} {
		_, err := parseJAAS(text)
		wantError(t, err, want)
	}
}

func TestAJAASFileServesEachListener(t *testing.T) {
	file := authtest.File(t, "KafkaServer {\n"+authtest.JAAS(Plain, "ann")+"\n};\n// more\nmain.KafkaServer {"+authtest.JAAS(Plain, "bob")+"};")
	g, err := guardOf(t, "SASL_PLAINTEXT", imageOf(), props{"sasl.enabled.mechanisms": Plain, "tidemark.jaas.file": file})
	check(t, err)
	if g.CheckPassword("ann", authtest.Password("ann")) || !g.CheckPassword("bob", authtest.Password("bob")) {
		t.Error("the listener's own section must replace KafkaServer")
	}
}
