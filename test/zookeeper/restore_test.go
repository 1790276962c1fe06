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
	"github.com/tidemark-log/tidemark/internal/testkit/rig"
)

func (s *site) stopAll() {
	for _, n := range s.Nodes {
		s.check(n.Stop(s.ctx))
	}
}

func (s *site) producerID() (id int64) {
	s.await(func() error {
		response, err := (&kmsg.InitProducerIDRequest{ProducerID: -1, ProducerEpoch: -1}).RequestWith(s.ctx, s.client)
		if err == nil {
			id = response.ProducerID
		}
		return err
	})
	return id
}

func recoverOn(n *rig.Node) string {
	return "controllers recover " + filepath.Join(n.Dir, "server.properties")
}

func TestRestoredZnodesAreRefusedAndThenRecovered(t *testing.T) {
	t.Parallel()
	z, err := rig.StartZooKeeper(rig.Context(t), rig.Options{})
	rig.Check(t, err)
	t.Cleanup(func() { rig.Check(t, z.Close()) })
	server, backup := z.Nodes[0], t.TempDir()
	s := prepare(t, z, session(endless))
	s.check(s.Start(s.ctx))
	s.create("old", 1, 2, 3)
	s.write("old", "A")
	s.fails(recoverOn(s.Node(1))+" --yes", "there is nothing to recover")

	s.check(os.CopyFS(backup, os.DirFS(server.Data)))
	s.create("young", 2, 3, 1)
	s.prints("configs --alter --topic young --add-config retention.ms=777777 --zookeeper "+s.connect, "")
	s.write("young", "B")
	handedOut := s.producerID()
	s.stopAll()
	s.zk.Close()
	server.Kill()
	s.check(os.RemoveAll(server.Data))
	s.check(os.CopyFS(server.Data, os.DirFS(backup)))
	s.check(z.Start(s.ctx))

	s.check(s.Launch())
	for _, n := range s.Nodes {
		s.logged(n, "refuses older metadata")
	}
	s.prints(recoverOn(s.Node(1))+" --dry-run", "Taken back in: young.")
	s.fails(recoverOn(s.Node(1)), "add --yes")
	s.check(s.command(true, recoverOn(s.Node(1))+" --yes", "The metadata is recovered."))
	s.check(s.AwaitInSync(s.ctx))
	s.write("young", "C")
	s.expect("young", "B", "C")
	s.expect("old", "A")
	s.prints("topics --describe --topic young --zookeeper "+s.connect, "retention.ms=777777")
	if id := s.producerID(); id <= handedOut {
		t.Errorf("producer id %d follows %d", id, handedOut)
	}
}

func (s *site) removeTree(path string) {
	for _, name := range s.ls(path) {
		s.removeTree(path + "/" + name)
	}
	s.check(s.zk.Delete(s.chroot+path, -1))
}

func TestLostZnodesAreWrittenAnewFromTheBrokersFiles(t *testing.T) {
	s := start(t, rig.Options{})
	s.create("orders", 1, 2, 3)
	s.write("orders", "A")
	s.stopAll()
	s.removeTree("")
	s.refused(s.Node(1), "tidemark controllers recover")

	command := recoverOn(s.Node(1)) + " --yes --copy " + filepath.Join(s.Node(2).Data, recovery.CopyFile)
	s.fails(command, "broker 3 did not answer")
	s.check(s.command(true, command+" --without 3", "Brokers not heard: 3."))
	s.check(s.Start(s.ctx))
	s.write("orders", "B")
	s.expect("orders", "A", "B")
}

func TestATopicWhoseZnodesAreDeletedKeepsItsRecords(t *testing.T) {
	s := start(t, rig.Options{})
	s.create("orders", 1, 2, 3)
	s.write("orders", "A")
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
