package cli

import (
	"maps"
	"testing"

	"github.com/tidemark-log/tidemark/tidemarktest"
)

func TestConfigs(t *testing.T) {
	t.Parallel()
	c := tidemarktest.Start(t, tidemarktest.Config{})
	sh := through(t, c, 1)
	sh.run("topics --create --topic orders").ok()

	t.Run("topics", func(t *testing.T) {
		sh := sh.in(t)
		sh.run("configs --alter --entity-type topics --entity-name orders --add-config retention.ms=1000,cleanup.policy=[compact,delete]").
			prints("Completed updating config for topic orders.\n")
		sh.run("configs --alter --topic orders --delete-config retention.ms").ok()
		sh.run("configs --describe --entity-type topics").prints("Dynamic configs for topic orders are:\n" +
			"  cleanup.policy=compact,delete sensitive=false synonyms={DYNAMIC_TOPIC_CONFIG:cleanup.policy=compact,delete, DEFAULT_CONFIG:log.cleanup.policy=delete}\n")
		sh.run("configs --alter --topic orders --add-config-file", sh.file("topic.properties", "\ufeffsegment.ms : 60000 \r\n")).ok()
		sh.run("configs --describe --topic orders --all").ok("All configs for topic orders are:\n", "segment.ms=60000 ", "retention.ms=604800000 ")
	})
	t.Run("brokers", func(t *testing.T) {
		sh := sh.in(t)
		sh.run("configs --alter --broker 2 --add-config num.replica.fetchers=3").prints("Completed updating config for broker 2.\n")
		sh.run("configs --alter --entity-type brokers --entity-default --add-config log.retention.ms=5000").prints("Completed updating default config for brokers in the cluster.\n")
		sh.until("configs --describe --broker 2", "Dynamic configs for broker 2 are:\n num.replica.fetchers=3 sensitive=false synonyms={DYNAMIC_BROKER_CONFIG:")
		sh.run("configs --describe --broker-defaults").ok("Default configs for brokers in the cluster are:\n log.retention.ms=5000 ")
		sh.run("configs --describe --entity-type brokers").ok("broker 1 are", "broker 2 are", "broker 3 are", "Default configs")
		sh.run("configs --describe --broker 1 --all").ok("node.id=1 ", "ssl.key.password=null sensitive=true")
	})
	t.Run("quotas and passwords", func(t *testing.T) {
		sh := sh.in(t)
		sh.run("configs --alter --user alice --add-config producer_byte_rate=1024,request_percentage=2.5").prints("Completed updating config for user alice.\n")
		sh.run("configs --alter --entity-type users --entity-default --entity-type clients --entity-name till --add-config consumer_byte_rate=2048").ok()
		sh.run("configs --alter --user alice --add-config SCRAM-SHA-256=[iterations=8192,password=a=b],SCRAM-SHA-512=[password=secret]").ok()
		sh.run("configs --describe --user alice").prints("Quota configs for user-principal 'alice' are producer_byte_rate=1024.0, request_percentage=2.5\n" +
			"SCRAM credential configs for user-principal 'alice' are SCRAM-SHA-256=iterations=8192, SCRAM-SHA-512=iterations=4096\n")
		sh.run("configs --describe --entity-type users --entity-type clients").prints("Quota configs for the default user-principal, client-id 'till' are consumer_byte_rate=2048.0\n")
		sh.run("configs --alter --user alice --delete-config producer_byte_rate,request_percentage").ok()
		sh.run("configs --alter --user alice --delete-config SCRAM-SHA-256,SCRAM-SHA-512").ok()
		sh.run("configs --describe --entity-type users").prints("")
	})
	t.Run("bad input", func(t *testing.T) {
		sh := sh.in(t)
		for line, want := range map[string]string{
			"--alter --topic orders --add-config retention.ms=1d":                "INVALID_CONFIG",
			"--alter --topic missing --add-config retention.ms=1":                "does not exist",
			"--describe --topic missing":                                         "UNKNOWN_TOPIC_OR_PARTITION",
			"--describe --broker 9":                                              "the running brokers are 1,2,3",
			"--alter --broker 1 --add-config log.dirs=/elsewhere":                "log.dirs",
			"--alter --broker 1 --add-config min.insync.replicas=1":              "INVALID_CONFIG",
			"--alter --user bob --add-config producer_rate=1":                    "producer_rate",
			"--alter --user bob --delete-config SCRAM-SHA-256":                   "RESOURCE_NOT_FOUND",
			"--alter --topic orders --add-config-file no-such.properties":        "no-such.properties",
			"--alter --topic orders --add-config flush.ms=5,retention.bytes=lot": "retention.bytes",
		} {
			sh.run("configs "+line).exits(exitFailed, want)
		}
		for line, want := range map[string]string{
			"--describe":                                                        "say whose settings",
			"--describe --entity-type tables":                                   "write topics, brokers",
			"--describe --topic a --broker 1":                                   "name one entity",
			"--describe --broker one":                                           "its id",
			"--alter --topic orders":                                            "give --add-config",
			"--alter --entity-type topics --add-config retention.ms=1":          "give --entity-name",
			"--alter --topic orders --add-config cleanup.policy=compact,delete": "in brackets",
			"--alter --user bob --add-config SCRAM-SHA-256=[secret]":            "[password=SECRET]",
			"--alter --user bob --add-config producer_byte_rate=fast":           "needs a number",
		} {
			sh.run("configs "+line).exits(exitUsage, want)
		}
		sh.run("configs --describe --topic orders").ok().omits("flush.ms")
	})
}

func TestParseSettings(t *testing.T) {
	got, err := parseSettings(" a = 1 , b=[x,y=z] ,c=,d=e=f")
	if want := map[string]string{"a": "1", "b": "x,y=z", "c": "", "d": "e=f"}; err != nil || !maps.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
	for _, text := range []string{"a", "=1", "a=[1,2", "a=1,2,b=3"} {
		if got, err := parseSettings(text); err == nil {
			t.Errorf("%q was read as %v", text, got)
		}
	}
}
