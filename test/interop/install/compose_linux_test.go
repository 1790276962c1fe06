//go:build dist

package install

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

// service is what a Compose file says of a container.
type service struct {
	Hostname, User string
	Ports, Volumes []string
	Environment    map[string]string
	ReadOnly       bool `yaml:"read_only"`
}

// up starts the services of a Compose file.
func (s *site) up(path string) {
	var file struct{ Services map[string]service }
	testkit.Check(s.t, yaml.Unmarshal([]byte(read(s.t, path)), &file))
	for _, name := range slices.Sorted(maps.Keys(file.Services)) {
		s.runService(name, file.Services[name], filepath.Dir(path))
	}
}

func (s *site) runService(name string, v service, dir string) *container {
	id := fmt.Sprintf("%.6x", sha256.Sum256([]byte(name)))
	c := &container{names: []string{cmp.Or(v.Hostname, id), name}, image: s.Image, user: v.User, readOnly: v.ReadOnly, mounts: map[string]mount{}}
	for key, value := range v.Environment {
		c.env = append(c.env, key+"="+value)
	}
	for _, volume := range v.Volumes {
		source, target, _ := strings.Cut(volume, ":")
		if strings.HasPrefix(source, ".") {
			c.mounts[target] = mount{source: filepath.Join(dir, source)}
		} else {
			c.mounts[target] = mount{source: s.volume(source, target)}
		}
	}
	for _, port := range v.Ports {
		parts := append([]string{""}, strings.Split(port, ":")...)
		s.publish(strings.Join(parts[len(parts)-3:len(parts)-1], ":"), c, parts[len(parts)-1])
	}
	return s.add(c)
}

// awaitPage waits until a URL answers with 200.
func (s *site) awaitPage(client *http.Client, request *http.Request) {
	s.t.Helper()
	testkit.Eventually(s.t, func() error {
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("%s: %s", request.URL, response.Status)
		}
		return nil
	})
}

func (s *site) get(url string) *http.Request {
	request, err := http.NewRequestWithContext(testkit.Context(s.t), http.MethodGet, url, nil)
	testkit.Check(s.t, err)
	return request
}

// readBackWithKcat is readBack for a client that is not ours.
func (s *site) readBackWithKcat(address string) {
	if got := run(s.t, s.Dir, "kcat", "-b", address, "-C", "-t", "orders", "-e", "-q"); got != strings.TrimSpace(s.written) {
		s.t.Errorf("kcat read:\n%s", got)
	}
}

func testCompose(s *site) {
	s.up(checkout(s.t, "deploy", "compose.yaml"))
	s.client = []string{"--bootstrap-server", "localhost:9092,localhost:9093,localhost:9094"}
	s.replaceEachNode()
	s.readBackWithKcat("localhost:9092")
	s.readBackWithKcat("tidemark-1:19092")
	s.awaitPage(http.DefaultClient, s.get("http://localhost:8080/"))
	s.awaitPage(http.DefaultClient, s.get("http://tidemark-2:8080/metrics"))

	// Only the volumes outlast this.
	for _, c := range s.containers {
		c.wantNoRemarks()
		c.kill()
	}
	for _, c := range s.containers {
		c.start()
	}
	s.awaitHealth()
	s.readBack()
}

// testNoSettings is `docker run -p 9092:9092`.
func testNoSettings(s *site) {
	c := s.runService("broker", service{Ports: []string{"9092:9092"}}, "")
	s.awaitHealth()
	s.write()
	s.readBackWithKcat("localhost:9092")
	wantText(s.t, s.tidemark("", "status").Stdout, "localhost:9092")
	wantText(s.t, c.log.String(), "KAFKA_ADVERTISED_LISTENERS", "no login")
	wantText(s.t, read(s.t, c.root()+"/usr/share/doc/tidemark/THIRD-PARTY-NOTICES"), "go.etcd.io/raft", "Apache License")

	// These are `docker exec`, as guides and health checks have it, and `docker run IMAGE TOOL`.
	for _, tool := range []string{"/opt/kafka/bin/kafka-topics.sh", "kafka-topics.sh", "kafka-topics", "tidemark /opt/kafka/bin/kafka-topics.sh"} {
		wantText(s.t, testkit.Run(s.t, c.command(strings.Fields(tool+" --bootstrap-server localhost:9092 --list")...)).OK(s.t), "orders")
	}
}

func testApacheCluster(s *site) {
	s.up("testdata/apache-cluster.yaml")
	s.client = []string{"--bootstrap-server", "localhost:29092,localhost:39092,localhost:49092"}
	s.replaceEachNode() // Each loses its data, and copies it from the others.
	wantText(s.t, s.tidemark("", "status").Stdout, "q1Sh-9_ISia_zwGINzRvyQ")
	wantText(s.t, s.containers[0].log.String(), "is on no volume")
}

func testConfluentBroker(s *site) {
	s.up("testdata/confluent-broker.yaml")
	testkit.Check(s.t, os.WriteFile(s.path("client.properties"), []byte(`security.protocol=SASL_PLAINTEXT
sasl.mechanism=PLAIN
sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required username="app" password="app-secret";
`), 0o600))
	s.client = []string{"--bootstrap-server", "localhost:19092", "--command-config", s.path("client.properties")}
	s.replaceEachNode()
	s.wantLogin("localhost:19092")
}

func testFileInput(s *site) {
	s.up("testdata/file-input.yaml")
	s.client = []string{"--bootstrap-server", "localhost:9094"}
	s.replaceEachNode()
}

// testFormatted starts on what Kafka's own tool has formatted.
func testFormatted(s *site) {
	const clusterID, voters = "q1Sh-9_ISia_zwGINzRvyQ", "1@kafka-1:9093:JEXY6aqzQY-32P5TStzaFg"
	settings := func(dir string) []byte {
		return []byte("process.roles=broker,controller\nnode.id=1\ncontroller.quorum.bootstrap.servers=kafka-1:9093,kafka-2:9093\n" +
			"listeners=PLAINTEXT://:9092,CONTROLLER://:9093\nadvertised.listeners=PLAINTEXT://kafka-1:9092\n" +
			"controller.listener.names=CONTROLLER\nlog.dirs=" + dir + "\n")
	}
	file, data := s.path("config", "server.properties"), s.volume("data", "/var/lib/kafka/data")
	testkit.Check(s.t, os.Mkdir(s.path("config"), 0o755))
	testkit.Check(s.t, os.WriteFile(file, settings(data), 0o644))
	testkit.RunTool(s.t, "kafka.tools.StorageTool", "format", "-t", clusterID, "-c", file, "--initial-controllers", voters).OK(s.t)
	testkit.Check(s.t, os.WriteFile(file, settings("/var/lib/kafka/data"), 0o644))
	run(s.t, s.Dir, "chown", "-R", s.Image.User, data)

	s.runService("kafka-1", service{Volumes: []string{"data:/var/lib/kafka/data", "./config:/mnt/shared/config"}}, s.Dir)
	s.client = []string{"--bootstrap-server", "kafka-1:9092"}
	s.replaceEachNode()
	wantText(s.t, s.tidemark("", "status").Stdout, clusterID)
}

func testMistakes(s *site) {
	refused := func(name string, v service, wanted ...string) {
		c := s.runService(name, v, s.Dir)
		c.await(wanted[0])
		if c.wait() == nil {
			s.t.Errorf("%s ended well", name)
		}
		wantText(s.t, c.log.String(), wanted...)
	}
	refused("unused-volume", service{
		Volumes: []string{"unused:/var/lib/kafka/data"}, Environment: map[string]string{"KAFKA_LOG_DIRS": "/tmp/kraft-combined-logs"},
	}, "would not be used", "KAFKA_LOG_DIRS=/var/lib/kafka/data")

	run(s.t, s.Dir, "install", "-d", "-o", "1000", "-g", "1000", "of-kafka")
	ofKafka := service{Volumes: []string{"./of-kafka:/var/lib/kafka/data"}}
	refused("other-owner", ofKafka, "user 65532", "chown")
	ofKafka.User = "1000:1000"
	s.runService("as-owner", ofKafka, s.Dir).await("Tidemark is ready")

	s.runService("unnamed", service{Environment: map[string]string{"KAFKA_LISTENERS": "PLAINTEXT://:9092"}}, "").await("container's id")
}
