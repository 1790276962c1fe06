//go:build zookeeper

package zookeeper

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/controller/recovery"
	"github.com/tidemark-log/tidemark/internal/testkit"
)

func (s *cluster) stopAll() {
	for _, n := range s.Nodes {
		testkit.Check(s.t, n.Stop(s.ctx))
	}
}

func (s *cluster) producerID() (id int64) {
	testkit.Eventually(s.t, func() error {
		response, err := (&kmsg.InitProducerIDRequest{ProducerID: -1, ProducerEpoch: -1}).RequestWith(s.ctx, s.client)
		if err == nil {
			id = response.ProducerID
		}
		return err
	})
	return id
}

func recoverOn(n *testkit.Node) string {
	return "controllers recover " + filepath.Join(n.Dir, "server.properties")
}

func TestRestoredZnodesAreRefusedAndThenRecovered(t *testing.T) {
	t.Parallel()
	z, err := testkit.StartZooKeeper(testkit.Context(t), testkit.Options{})
	testkit.Check(t, err)
	t.Cleanup(func() { testkit.Check(t, z.Close()) })
	server, backup := z.Nodes[0], t.TempDir()
	s := prepare(t, z, session(longSession))
	testkit.Check(s.t, s.Start(s.ctx))
	s.create("old", 1, 2, 3)
	testkit.Write(s.t, s.client, "old", "A")
	s.fails(recoverOn(s.Node(1))+" --yes", "there is nothing to recover")

	testkit.Check(s.t, os.CopyFS(backup, os.DirFS(server.Data)))
	s.create("young", 2, 3, 1)
	s.prints("configs --alter --topic young --add-config retention.ms=777777 --zookeeper "+s.connect, "")
	testkit.Write(s.t, s.client, "young", "B")
	handedOut := s.producerID()
	s.stopAll()
	s.zk.Close()
	server.Kill()
	testkit.Check(s.t, os.RemoveAll(server.Data))
	testkit.Check(s.t, os.CopyFS(server.Data, os.DirFS(backup)))
	testkit.Check(s.t, z.Start(s.ctx))

	testkit.Check(s.t, s.Launch())
	for _, n := range s.Nodes {
		s.logged(n, "refuses older metadata")
	}
	s.prints(recoverOn(s.Node(1))+" --dry-run", "Taken back in: young.")
	s.fails(recoverOn(s.Node(1)), "add --yes")
	testkit.Check(s.t, s.command(true, recoverOn(s.Node(1))+" --yes", "The metadata is recovered."))
	testkit.Check(s.t, s.AwaitInSync(s.ctx))
	testkit.Write(s.t, s.client, "young", "C")
	s.expect("young", "B", "C")
	s.expect("old", "A")
	s.prints("topics --describe --topic young --zookeeper "+s.connect, "retention.ms=777777")
	if id := s.producerID(); id <= handedOut {
		t.Errorf("producer id %d follows %d", id, handedOut)
	}
}

func (s *cluster) removeTree(path string) {
	for _, name := range s.ls(path) {
		s.removeTree(path + "/" + name)
	}
	testkit.Check(s.t, s.zk.Delete(s.chroot+path, -1))
}

func TestLostZnodesAreWrittenAnewFromTheBrokersFiles(t *testing.T) {
	s := start(t, testkit.Options{})
	s.create("orders", 1, 2, 3)
	testkit.Write(s.t, s.client, "orders", "A")
	s.stopAll()
	s.removeTree("")
	s.refused(s.Node(1), "tidemark controllers recover")

	command := recoverOn(s.Node(1)) + " --yes --copy " + filepath.Join(s.Node(2).Data, recovery.CopyFile)
	s.fails(command, "broker 3 did not answer")
	testkit.Check(s.t, s.command(true, command+" --without 3", "Brokers not heard: 3."))
	testkit.Check(s.t, s.Start(s.ctx))
	testkit.Write(s.t, s.client, "orders", "B")
	s.expect("orders", "A", "B")
}

func TestATopicWhoseZnodesAreDeletedKeepsItsRecords(t *testing.T) {
	s := start(t, testkit.Options{})
	s.create("orders", 1, 2, 3)
	testkit.Write(s.t, s.client, "orders", "A")
	s.removeTree("/brokers/topics/orders")
	s.reelect()
	for _, n := range s.Nodes {
		s.logged(n, "A log of orders-0 is unexplained")
		kept, err := filepath.Glob(filepath.Join(n.Data, "set-aside", "orders-0", "*", "*"))
		if !slices.ContainsFunc(kept, func(name string) bool { return strings.HasSuffix(name, ".log") }) {
			t.Errorf("broker %d kept %v: %v", n.ID, kept, err)
		}
	}
}
