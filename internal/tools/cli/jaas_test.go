package cli

import (
	"strings"
	"testing"

	"github.com/tidemark-log/tidemark/internal/security/auth/authtest"
	"github.com/tidemark-log/tidemark/tidemarktest"
)

func TestCommandsLogInWithTheJAASFileOfKafkaOpts(t *testing.T) {
	t.Parallel()
	const mechanism = "SCRAM-SHA-512"
	ca := authtest.NewAuthority(t)
	sh, _ := startCluster(t, tidemarktest.Config{Brokers: 1, Settings: ca.Secured(t)})
	login := func(user string) string { return authtest.JAAS(mechanism, user) }
	run := func(jaas, inline string) outcome {
		sh := sh
		sh.environ = append([]string{"KAFKA_OPTS=-Xss1m -Djava.security.auth.login.config=" + sh.file("jaas.conf", jaas)}, sh.environ...)
		return sh.run("users list --command-config", authtest.PropertiesFile(t, ca.Client(mechanism, ""), map[string]string{"sasl.jaas.config": inline}))
	}
	server := "KafkaServer {\n" + login("stranger") + "\n};\n"
	both := server + "KafkaClient {\n" + login("node") + "\n};\n"

	run(both, "").ok()
	run("\ufeff"+strings.ReplaceAll(both, "\n", "\r\n"), "").ok()
	run(both, login("stranger")).exits(exitUnreachable, "SASL_AUTHENTICATION_FAILED")
	run(server, "").exits(exitFailed, "jaas.conf", "KafkaClient")
	// As when a value with continued lines was folded by YAML.
	run("", strings.ReplaceAll(login("node"), " ", ` \\ `)).ok()
}
