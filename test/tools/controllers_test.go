//go:build interop

package tools

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

// useBootstrapServers turns a node's static list of voters into Kafka's dynamic form.
func useBootstrapServers(n *testkit.Node) {
	voters := n.Properties["controller.quorum.voters"]
	delete(n.Properties, "controller.quorum.voters")
	n.Properties["controller.quorum.bootstrap.servers"] = regexp.MustCompile(`\d+@`).ReplaceAllString(voters, "")
	if n.ID <= 3 {
		n.Properties["tidemark.quorum.initial.voters"] = voters
	}
}

// startController starts a node that is to be a controller only, and has no vote yet.
func (o operator) startController(properties ...string) *testkit.Node {
	n, err := o.Add(o.t.Context())
	testkit.Check(o.t, err)
	n.ControllerAddr, err = n.Reserve()
	testkit.Check(o.t, err)
	n.Properties["process.roles"], n.Properties["listeners"] = "controller", "CONTROLLER://"+n.ControllerAddr
	for _, property := range properties {
		key, value, _ := strings.Cut(property, "=")
		n.Properties[key] = value
	}
	testkit.Check(o.t, n.Start())
	return n
}

func TestEveryControllerIsReplacedWhileTheClusterRuns(t *testing.T) {
	t.Parallel()
	o := start(t, testkit.Options{Configure: useBootstrapServers})
	written := 0
	works := func(voters string) {
		t.Helper()
		written++
		o.until(func() output { return o.tidemark("", "topics --create --if-not-exists --topic step-%d", written) })
		o.tidemark(fmt.Sprintln(written), "produce --topic steps").ok()
		o.shows("metadata-quorum describe --status", `^CurrentVoters: \[{"id": `+strings.ReplaceAll(voters, ",", `,[^{]*{"id": `)+`,[^{]*$`)
	}
	works("1,2,3")

	// Kafka's tool reads the meta.properties that a waiting controller keeps.
	fourth := o.startController()
	settings := o.file(fmt.Sprintf("node.id=4\nprocess.roles=controller\ncontroller.listener.names=CONTROLLER\nlisteners=CONTROLLER://%s\nmetadata.log.dir=%s\n", fourth.ControllerAddr, fourth.Data))
	o.shows("metadata-quorum --command-config "+settings+" add-controller", "Added controller 4")
	works("1,2,3,4")
	directory := regexp.MustCompile(`"id": 1, "directoryId": "([\w-]+)"`).FindStringSubmatch(o.kafka("metadata-quorum describe --status").ok(`"id": 1, "dir`).Stdout)[1]
	o.kafka("metadata-quorum remove-controller --controller-id 1 --controller-directory-id=%s", directory).ok("Removed KRaft controller 1")
	works("2,3,4")

	// With ours, and by itself.
	fifth := o.startController()
	o.until(func() output { return o.tidemark("", "controllers add 5@%s", fifth.ControllerAddr) }, "Controller 5 is a voter")
	o.tidemark("", "controllers remove 2").ok("The voters are 3,4,5")
	sixth := o.startController("controller.quorum.auto.join.enable=true")
	works("3,4,5,6")
	o.tidemark("", "controllers remove 3").ok("The voters are 4,5,6")
	works("4,5,6")

	// The new quorum bears a loss, and takes back a member with an empty disk.
	testkit.Check(t, fourth.Wipe(t.Context()))
	works("4,5,6")
	servers := strings.Join([]string{fourth.ControllerAddr, fifth.ControllerAddr, sixth.ControllerAddr}, ",")
	fourth.Properties["controller.quorum.bootstrap.servers"] = servers
	testkit.Check(t, fourth.Start())
	o.until(func() output { return o.tidemark("", "controllers") }, `^4 \S+ (voter|active) 0$`)

	// A founder goes on as a plain broker.
	first := o.Node(1)
	o.tidemark("", "can-stop 1 --wait 1m").ok("Yes")
	testkit.Check(t, first.Stop(testkit.Context(t)))
	delete(first.Properties, "tidemark.quorum.initial.voters")
	first.Properties["process.roles"], first.Properties["listeners"] = "broker", "PLAINTEXT://"+first.Addr
	first.Properties["controller.quorum.bootstrap.servers"] = servers
	testkit.Check(t, first.Start())
	o.until(func() output { return o.tidemark("", "status") }, "is healthy")
	fifth.Kill()
	works("4,5,6")
	o.tidemark("", "consume --topic steps --from-beginning --max-messages %d", written).ok(`\A1\n2\n3\n4\n5\n6\n7\n`)
}
