//go:build dist

package install

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

// siteVariable tells a test that it runs in namespaces of its own, and describes its site.
const siteVariable = "TIDEMARK_TEST_SITE"

// site is a machine that has the image, a bridge for its containers, and no other
// network. So the ports and names of the files under test can stay as they are.
type site struct {
	Image image
	Dir   string

	t          *testing.T
	containers []*container
	addresses  int      // how many have been given out
	client     []string // the flags with which a client outside finds the cluster
	written    string
}

// TestDeployments runs each of its tests in a new process, whose mounts, network and
// children end with it.
func TestDeployments(t *testing.T) {
	tests := map[string]func(*site){
		"compose.yaml": testCompose, "kubernetes.yaml": testKubernetes, "tidemark.service": testUnit,
		"no-settings": testNoSettings, "apache-cluster": testApacheCluster, "confluent-broker": testConfluentBroker,
		"file-input": testFileInput, "mistakes": testMistakes, "formatted": testFormatted,
	}
	described := os.Getenv(siteVariable)
	var built image
	if described == "" {
		if os.Geteuid() != 0 {
			t.Fatal("run this test as root: it makes namespaces, and starts nodes as other users")
		}
		_, err := testkit.KafkaJars(t.Context()) // A site could not download them.
		testkit.Check(t, err)
		built = buildImage(t, t.TempDir())
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			if described != "" {
				test(enter(t, described))
				return
			}
			t.Parallel()
			description, err := json.Marshal(site{Image: built, Dir: t.TempDir()})
			testkit.Check(t, err)
			output := run(t, ".", "env", siteVariable+"="+string(description), "unshare", "--net", "--pid", "--kill-child", "--mount-proc",
				os.Args[0], "-test.v", "-test.run", "^TestDeployments$/^"+regexp.QuoteMeta(name)+"$")
			if !strings.Contains(output, "--- PASS: "+t.Name()) {
				t.Fatalf("it did not run:\n%s", output)
			}
		})
	}
}

func enter(t *testing.T, description string) *site {
	s := &site{t: t}
	testkit.Check(t, json.Unmarshal([]byte(description), s))
	testkit.Check(t, syscall.Mount("tmpfs", "/run", "tmpfs", 0, "")) // ip keeps its namespaces there.
	s.ip("link set lo up", "link add bridge0 type bridge", "address add 10.0.0.1/24 dev bridge0", "link set bridge0 up")
	s.writeHosts()
	s.bind(s.path("hosts"), "/etc/hosts", true)
	t.Cleanup(func() {
		for _, c := range s.containers {
			if t.Failed() {
				t.Logf("The log of %s:\n%s", c.names[0], c.log.String())
			}
		}
	})
	return s
}

func (s *site) path(name ...string) string { return filepath.Join(s.Dir, filepath.Join(name...)) }

func (s *site) ip(commands ...string) {
	for _, command := range commands {
		run(s.t, s.Dir, strings.Fields("ip "+command)...)
	}
}

// writeHosts gives every container's names its present address, in place of DNS.
func (s *site) writeHosts() {
	text := "127.0.0.1 localhost\n"
	for _, c := range s.containers {
		text += c.address() + " " + strings.Join(c.names, " ") + "\n"
	}
	// The file is mounted, so it cannot be replaced. It never gets shorter.
	file, err := os.OpenFile(s.path("hosts"), os.O_WRONLY|os.O_CREATE, 0o644)
	testkit.Check(s.t, err)
	defer file.Close()
	_, err = file.WriteString(text)
	testkit.Check(s.t, err)
}

func (s *site) bind(source, target string, readOnly bool) {
	testkit.Check(s.t, syscall.Mount(source, target, "", syscall.MS_BIND|syscall.MS_REC, ""))
	if readOnly {
		testkit.Check(s.t, syscall.Mount("", target, "", syscall.MS_BIND|syscall.MS_REMOUNT|syscall.MS_RDONLY, ""))
	}
}

// volume returns a named volume. A new one is a copy of the image's directory, as in Docker.
func (s *site) volume(name, target string) string {
	dir, inImage := s.path("volume-"+name), filepath.Join(s.Image.Root, target)
	if _, err := os.Stat(inImage); err != nil {
		testkit.Check(s.t, os.MkdirAll(dir, 0o755))
	} else if _, err := os.Stat(dir); err != nil {
		run(s.t, s.Dir, "cp", "-a", inImage, dir)
	}
	return dir
}

// publish forwards a port of the site to a container, wherever that is by then.
func (s *site) publish(address string, c *container, port string) {
	l, err := net.Listen("tcp", address)
	testkit.Check(s.t, err)
	s.t.Cleanup(func() { l.Close() })
	go func() {
		for {
			outer, err := l.Accept()
			if err != nil {
				return
			}
			go forward(outer, net.JoinHostPort(c.address(), port))
		}
	}()
}

func forward(outer net.Conn, address string) {
	defer outer.Close()
	inner, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	go func() {
		defer inner.Close()
		_, _ = io.Copy(inner, outer)
	}()
	_, _ = io.Copy(outer, inner)
}

func (s *site) binary() string { return filepath.Join(s.Image.Root, s.Image.Entrypoint[0]) }

// tidemark runs a command outside the containers.
func (s *site) tidemark(input, args string) testkit.Result {
	cmd := testkit.Command(testkit.Context(s.t), append(append([]string{s.binary()}, strings.Fields(args)...), s.client...)...)
	cmd.Stdin = strings.NewReader(input)
	return testkit.Run(s.t, cmd)
}

// awaitHealth waits until the cluster is whole, with a broker for each container.
func (s *site) awaitHealth() {
	s.t.Helper()
	testkit.Eventually(s.t, func() error {
		for _, c := range s.containers {
			if c.hasEnded() {
				return testkit.Fatal(fmt.Errorf("%s has stopped: %w", c.names[0], c.exit))
			}
		}
		if r := s.tidemark("", "status"); !strings.Contains(r.Stdout, "is healthy") || strings.Count(r.Stdout, " up ") != len(s.containers) {
			return fmt.Errorf("the cluster is not whole:\n%s%s", r.Stdout, r.Stderr)
		}
		return nil
	})
}

// write adds a hundred records to a topic of one partition.
func (s *site) write() {
	s.t.Helper()
	var records string
	for i := range 100 {
		records += fmt.Sprintln(len(s.written), i)
	}
	s.tidemark(records, "produce --topic orders").OK(s.t)
	s.written += records
}

// readBack wants all that was written, once and in order.
func (s *site) readBack() {
	s.t.Helper()
	got := s.tidemark("", fmt.Sprint("consume --topic orders --from-beginning --max-messages ", strings.Count(s.written, "\n"))).OK(s.t)
	if got != s.written {
		s.t.Fatalf("read:\n%s\nwrote:\n%s", got, s.written)
	}
}

// replaceEachNode writes, and then replaces each container in turn by one with another
// address. The first is killed, and the others are stopped.
func (s *site) replaceEachNode() {
	s.t.Helper()
	s.awaitHealth()
	s.write()
	for i, c := range s.containers {
		if i == 0 {
			c.kill()
		} else {
			c.stop()
		}
		c.start()
		s.awaitHealth()
		s.write()
	}
	s.readBack()
}

// followManual runs the `tidemark init` of a section of the manual in the site's directory.
func (s *site) followManual(heading string) {
	_, section, _ := strings.Cut(read(s.t, checkout(s.t, "docs", "install.md")), "\n### "+heading+"\n")
	command := regexp.MustCompile(`(?m)^tidemark init .*`).FindString(section)
	if command == "" {
		s.t.Fatalf("the manual has no tidemark init under %s", heading)
	}
	run(s.t, s.Dir, "env", "PATH="+filepath.Dir(s.binary())+":"+os.Getenv("PATH"), "bash", "-c", command)
}

// wantLogin checks that the cluster refuses a client that has none.
func (s *site) wantLogin(address string) {
	anonymous := site{Image: s.Image, t: s.t, client: []string{"--bootstrap-server", address}}
	if r := anonymous.tidemark("", "topics --list"); !strings.Contains(r.Stderr, "TLS or SASL") {
		s.t.Errorf("a client with no login gets %+v", r)
	}
}

func wantText(t *testing.T, got string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(got, want) {
			t.Errorf("%q is missing from:\n%s", want, got)
		}
	}
}
