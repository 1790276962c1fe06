//go:build interop

package interop

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

const workerProperties = `bootstrap.servers=%s
listeners=http://%s
plugin.discovery=service_load
group.id=connect
exactly.once.source.support=enabled
key.converter=org.apache.kafka.connect.storage.StringConverter
value.converter=org.apache.kafka.connect.storage.StringConverter
config.storage.topic=connect-configs
offset.storage.topic=connect-offsets
offset.storage.partitions=2
offset.flush.interval.ms=1000
status.storage.topic=connect-status
status.storage.partitions=2
consumer.isolation.level=read_committed
`

func TestConnectCopiesAFileInAndOut(t *testing.T) {
	t.Parallel()
	jars, err := testkit.Jars(t.Context(), "test", "interop", "clients", "connect", "pom.xml")
	testkit.Check(t, err)
	c, dir := start(t, testkit.Options{Properties: smallInternalTopics()}), t.TempDir()
	c.createTopic(topic, 1)
	rest, err := c.Reserve()
	testkit.Check(t, err)
	properties, in, out := filepath.Join(dir, "worker.properties"), filepath.Join(dir, "in"), filepath.Join(dir, "out")
	testkit.Check(t, os.WriteFile(properties, fmt.Appendf(nil, workerProperties, c.Bootstrap(), rest), 0o644))
	background(t, testkit.Command(t.Context(), slices.Concat([]string{"java", "-cp", jars}, testkit.ShortLivedJVM(),
		[]string{"org.apache.kafka.connect.cli.ConnectDistributed", properties})...))

	source, err := os.Create(in)
	testkit.Check(t, err)
	defer source.Close()
	var text bytes.Buffer
	copyLines := func(prefix string) {
		for i := range 1000 {
			_, err := fmt.Fprintln(io.MultiWriter(source, &text), prefix, i)
			testkit.Check(t, err)
		}
		testkit.Eventually(c.t, func() error {
			if copied, err := os.ReadFile(out); !bytes.Equal(copied, text.Bytes()) {
				return fmt.Errorf("the copy has %d bytes of %d, or differs: %w", len(copied), text.Len(), err)
			}
			return nil
		})
	}
	for name, settings := range map[string]map[string]string{
		"in":  {"connector.class": "FileStreamSource", "file": in, "topic": topic, "exactly.once.support": "required"},
		"out": {"connector.class": "FileStreamSink", "file": out, "topics": topic},
	} {
		// Asking more often would slow the worker's start, which is long on a busy machine.
		for deadline := time.Now().Add(5 * time.Minute); ; time.Sleep(time.Second) {
			if err := putJSON(t, "http://"+rest+"/connectors/"+name+"/config", settings); err == nil || time.Now().After(deadline) {
				testkit.Check(t, err)
				break
			}
		}
	}
	copyLines("before")
	c.leader(topic).Kill()
	copyLines("after")
}

func putJSON(t *testing.T, url string, value any) error {
	body, err := json.Marshal(value)
	testkit.Check(t, err)
	request, err := http.NewRequestWithContext(testkit.Context(t), http.MethodPut, url, bytes.NewReader(body))
	testkit.Check(t, err)
	request.Header.Set("Content-Type", "application/json")
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if answer, _ := io.ReadAll(reply.Body); reply.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s: %s", reply.Status, answer)
	}
	return nil
}
