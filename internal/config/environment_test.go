package config

import "testing"

func TestListenersFollowFromAnAdvertisingVariable(t *testing.T) {
	n, _ := mustLoad(t, "",
		"KAFKA_ADVERTISED_LISTENERS=PLAINTEXT://broker:29092,PLAINTEXT_HOST://localhost:19092",
		"KAFKA_LISTENER_SECURITY_PROTOCOL_MAP=PLAINTEXT:PLAINTEXT,PLAINTEXT_HOST:PLAINTEXT")
	equal(t, "by name", n.Listeners[0], Listener{Plaintext, Plaintext, ":29092", "broker:29092"})
	equal(t, "loopback, outside the image", n.Listeners[1], Listener{"PLAINTEXT_HOST", Plaintext, "127.0.0.1:19092", "localhost:19092"})

	n, _ = mustLoad(t, "advertised.listeners=PLAINTEXT://edge:31092")
	equal(t, "in a file, as in Kafka", n.Listeners[0].Bind, ":9092")
}

func TestAVariableMayContinueItsLines(t *testing.T) {
	n, _ := mustLoad(t, "",
		"KAFKA_SASL_JAAS_CONFIG=PlainLoginModule required \\\n  username=\"a\" \\ \r\n  password=\"b\";\n",
		"KAFKA_SUPER_USERS=User:a;\\\n  User:b", `KAFKA_LOG_DIRS=C:\new\`)
	equal(t, "JAAS", n.ListenerSettings(Plaintext).Get("sasl.jaas.config"), `PlainLoginModule required username="a" password="b";`)
	equal(t, "list", n.Raw("")["super.users"], "User:a;User:b")
	equal(t, "path", n.LogDirs[0], `C:\new\`)
}

func TestTheJAASFileOfKafkaOpts(t *testing.T) {
	const option = "-Djava.security.auth.login.config="
	for opts, want := range map[string]string{
		option + "=/a":                  "/a",
		option + "file:/a -Xss1m":       "/a",
		option + "file:///a":            "/a",
		option + "/a\n" + option + "/b": "/b",
		option + `"/my files/a"`:        "/my files/a",
		`'` + option + `/a'`:            "/a",
	} {
		n, _ := mustLoad(t, "", "KAFKA_OPTS="+opts)
		equal(t, opts, n.Security.JAASFile, want)
	}
}
