//go:build unix

package manual

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

// fleet is the nodes of a story, whose hosts are k1, k2 and so on.
type fleet struct {
	*reader
	files map[int]string
	nodes map[int]*job
}

// newFleet gives each port of the hosts an address of this test.
func (r *reader) newFleet(hosts int) *fleet {
	for host := 1; host <= hosts; host++ {
		for port := 9092; port <= 9097; port++ {
			r.rename(fmt.Sprintf("k%d:%d", host, port), r.reserve())
		}
	}
	return &fleet{reader: r, files: map[int]string{}, nodes: map[int]*job{}}
}

// addresses returns those of the three brokers on a port.
func (f *fleet) addresses(port int) []string {
	return strings.Fields(f.local(fmt.Sprintf("k1:%d k2:%[1]d k3:%[1]d", port)))
}

// edit adds lines to a node's file, with its own host in its listeners.
func (f *fleet) edit(id int, lines string) {
	if f.files[id] == "" {
		f.files[id] = fmt.Sprintf("node.id=%d\nlog.dirs=data-%[1]d\ntidemark.http.listen=k%[1]d:9097\n", id)
	}
	f.files[id] += regexp.MustCompile(`://k\d`).ReplaceAllString(lines, fmt.Sprint("://k", id)) + "\n"
}

func (f *fleet) launch(id int) *job {
	f.write(fmt.Sprintf("server-%d.properties", id), f.files[id])
	f.nodes[id] = f.start(fmt.Sprintf("tidemark server server-%d.properties", id))
	return f.nodes[id]
}

func (f *fleet) kill(ids ...int) {
	for _, id := range ids {
		testkit.Check(f.t, f.nodes[id].process.Kill())
	}
	for _, id := range ids {
		<-f.nodes[id].ended
		f.nodes[id].exit = nil
	}
}

// restart returns once the node is ready, and the producer has written since.
func (f *fleet) restart(id int, p *producer) {
	f.nodes[id].stop()
	f.launch(id).await(ready)
	f.awaitPage(id, "", "/readyz", "ok")
	f.run("tidemark status")
	p.awaitWrite()
}

// get returns what a node's HTTP server answers, and an error unless that is 200.
func (f *fleet) get(id int, login, path string) (string, error) {
	request, err := http.NewRequestWithContext(testkit.Context(f.t), http.MethodGet, f.local(fmt.Sprintf("http://%sk%d:9097%s", login, id, path)), nil)
	testkit.Check(f.t, err)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s of node %d: %s: %s", path, id, response.Status, body)
	}
	return string(body), err
}

func (f *fleet) awaitPage(id int, login, path, text string) {
	f.t.Helper()
	testkit.Eventually(f.t, func() error {
		body, err := f.get(id, login, path)
		if err == nil && !strings.Contains(body, text) {
			err = fmt.Errorf("%s of node %d lacks %q: %s", path, id, text, body)
		}
		return err
	})
}

// refused wants a command to fail, and to say text.
func (r *reader) refused(line, text string) {
	r.t.Helper()
	if result := testkit.Run(r.t, r.shell(testkit.Context(r.t), line)); result.Exit == 0 || !strings.Contains(result.Stdout+result.Stderr, text) {
		r.t.Fatalf("%s should fail with %q, but exits with %d:\n%s%s", line, text, result.Exit, result.Stdout, result.Stderr)
	}
}

// blocks returns all the page's blocks in a language.
func (p page) blocks(language string) []string {
	return captures("(?s)```"+language+"\n(.*?)```", p.text)
}

// certificate writes a key and its self-signed certificate, and returns the latter.
func (r *reader) certificate(name string) []byte {
	both, err := testkit.SelfSigned()
	testkit.Check(r.t, err)
	testkit.Check(r.t, os.WriteFile(filepath.Join(r.dir, name), both, 0o600))
	_, certificate := pem.Decode(both)
	return certificate
}

// changing takes one cluster of real processes through the page, under a producer.
func changing(r *reader) {
	f, blocks := r.newFleet(4), r.page.blocks("properties")
	first, renewed := r.certificate("node.pem"), r.certificate("renewed.pem")
	r.certificate("stranger.pem")
	testkit.Check(r.t, os.WriteFile(filepath.Join(r.dir, "ca.pem"), append(first, renewed...), 0o600))
	trust := &tls.Config{RootCAs: x509.NewCertPool()}
	trust.RootCAs.AppendCertsFromPEM(append(first, renewed...))
	r.write("secrets.properties", "node=the-password-of-the-nodes")
	r.write("shop.password", "the-password-of-the-shop\n")
	r.write("shop.properties", "security.protocol=SASL_SSL\nssl.truststore.location=ca.pem\nsasl.mechanism=SCRAM-SHA-512\n"+
		`sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required username="shop" password="the-password-of-the-shop";`)
	login := []kgo.Opt{kgo.DialTLSConfig(trust), kgo.SASL(scram.Auth{User: "shop", Pass: "the-password-of-the-shop"}.AsSha512Mechanism())}
	roll := func(lines, scraper string, p *producer) {
		for id := 1; id <= 3; id++ {
			f.edit(id, lines)
			f.restart(id, p)
			_, err := f.get(id, scraper, "/metrics")
			testkit.Check(r.t, err)
		}
	}

	r.bootstrap = strings.Join(f.addresses(9092), ",")
	for id := 1; id <= 3; id++ {
		f.edit(id, blocks[0])
		f.launch(id)
	}
	for _, node := range f.nodes {
		node.await(ready)
	}
	open := r.produce("open", f.addresses(9092))
	roll(blocks[1], "", open)
	r.through("tidemark users")
	roll(blocks[2], "", open)
	open.stop()
	r.bootstrap, r.login = strings.Join(f.addresses(9094), ","), "shop.properties"
	secured := r.produce("secured", f.addresses(9094), login...)
	roll(blocks[3], "shop:the-password-of-the-shop@", secured)
	if _, err := f.get(1, "", "/metrics"); !strings.Contains(fmt.Sprint(err), "401") {
		r.t.Fatalf("a scrape with no login, once the cluster is secured: %v", err)
	}

	f.changeListeners(trust, renewed)
	secured.awaitWrite()
	f.moveController(secured)
	secured.stop()
	f.wipeTwo()
}

func (f *fleet) changeListeners(trust *tls.Config, renewed []byte) {
	const alter = "tidemark configs --alter --entity-type brokers --entity-name 1 --add-config "
	const store = alter + "listener.name.sasl_ssl.ssl.keystore."
	f.run(store + "location=node.pem")
	f.refused(store+"location=absent.pem", "name a file")
	f.refused(store+"location=stranger.pem", "would not accept its own certificate")
	f.refused(store+"password=secret", "not kept in the metadata")
	f.refused(alter+"'listeners=[SASL_SSL://k1:9096,QUORUM://k1:9095]'", "only with a restart")
	f.refused(alter+"'listeners=[SASL_SSL://k1:9094,QUORUM://k1:9095,PLAINTEXT://k1:9096]'", "would serve anybody")

	f.through("tidemark configs")
	want, _ := pem.Decode(renewed)
	testkit.Eventually(f.t, func() error {
		conn, err := (&tls.Dialer{Config: trust}).DialContext(testkit.Context(f.t), "tcp", f.local("k1:9094"))
		if err != nil {
			return err
		}
		defer conn.Close()
		if !bytes.Equal(conn.(*tls.Conn).ConnectionState().PeerCertificates[0].Raw, want.Bytes) {
			return errors.New("the broker shows its old certificate")
		}
		return nil
	})

	const askThere = "tidemark status --bootstrap-server k1:9096"
	f.through("tidemark configs")
	f.until(askThere, f.local("k1:9096"))
	f.through("tidemark configs")
	f.refused(askThere, "refused")
}

func (f *fleet) moveController(p *producer) {
	moveTo := func(from, to string) { f.files[3] = strings.ReplaceAll(f.files[3], from, to) }
	moveTo("k3:9095", "k3:9096")
	f.restart(3, p)
	f.until("tidemark controllers", f.local("k3:9096"))

	f.nodes[3].stop()
	testkit.Eventually(f.t, func() error {
		one, _ := f.get(1, "", "/readyz")
		two, _ := f.get(2, "", "/readyz")
		if !strings.Contains(one+two, f.local("controller 3 cannot be reached at k3:9096")) {
			return errors.New("/readyz says: " + one + two)
		}
		return nil
	})
	testkit.Check(f.t, os.RemoveAll(filepath.Join(f.dir, "data-3", "__cluster_metadata")))
	moveTo("k3:9096", "k4:9095")
	f.edit(3, "controller.quorum.voters=\ncontroller.quorum.bootstrap.servers=k1:9095,k2:9095")
	f.launch(3).await(ready)
	f.through("tidemark controllers add")
	f.through("tidemark controllers")
	// Node 1's file has the first address, and only the quorum's log has the last.
	f.restart(1, p)
	f.until("tidemark controllers", f.local("k4:9095"))
}

// wipeTwo checks what is said of a cluster whose nodes run, but mostly without their data.
func (f *fleet) wipeTwo() {
	f.kill(2, 3)
	for _, id := range []int{2, 3} {
		testkit.Check(f.t, os.RemoveAll(filepath.Join(f.dir, fmt.Sprint("data-", id))))
		f.launch(id)
	}
	f.write("shop.properties", "security.protocol=SASL_SSL\nssl.truststore.location=ca.pem\nsasl.mechanism=SCRAM-SHA-512\n"+
		`sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required username="node" password="the-password-of-the-nodes";`)
	for _, text := range []string{"2 of 3 voters run without their metadata logs", "no-metadata", "Broker 3 runs, but", "are shown as of"} {
		f.until("tidemark status", text)
	}
	f.until("tidemark doctor", "controllers recover")
	if said := testkit.Run(f.t, f.shell(testkit.Context(f.t), "tidemark doctor")).Stdout; strings.Contains(said, "Start ") {
		f.t.Errorf("the doctor says to start nodes, though all are running:\n%s", said)
	}
}
