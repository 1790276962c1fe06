//go:build zookeeper

package manual

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/internal/testkit"
)

func TestTheCommandsOfTheZooKeeperPageWork(t *testing.T) {
	t.Parallel()
	ensemble, err := testkit.StartZooKeeper(testkit.Context(t), testkit.Options{})
	testkit.Check(t, err)
	defer func() { testkit.Check(t, ensemble.Close()) }()

	follow(t, open(t, zooKeeperPage), func(r *reader) {
		connect, settings := ensemble.Connect(), r.page.block("properties")
		r.bootstrap = r.reserve()
		r.rename("zk1:2181,zk2:2181,zk3:2181/tidemark", connect, "zk1:2181/tidemark", connect, "b1:9092", r.bootstrap, "/var/lib/tidemark", "data")
		r.write("server.properties", settings)
		r.through("tidemark server").await(ready)
		for id := 2; id <= 3; id++ {
			r.start(fmt.Sprintf("tidemark server server.properties --override broker.id=%d --override log.dirs=data-%[1]d --override listeners=PLAINTEXT://%s",
				id, r.reserve())).await(ready)
		}

		r.upTo("tidemark migrate-to-raft")
		// The page moves a cluster to Raft twice, and the other test does the first.
		r.skipTo("tidemark migrate-to-raft zookeeper-mode")
		r.stopAll()
		r.write("zookeeper-mode.properties", settings)
		r.write("raft-mode.properties", strings.Replace(settings, "zookeeper.connect=", "#", 1))
		r.through("tidemark migrate-to-raft")
		r.start("tidemark server raft-mode.properties").await(ready)
		r.run("tidemark topics --describe --topic orders")
	})
}

// skipTo leaves out the page's commands before the next that begins with prefix.
func (r *reader) skipTo(prefix string) {
	r.left = r.left[slices.IndexFunc(r.left, func(c command) bool { return strings.HasPrefix(c.line, prefix) }):]
}

func TestARunningClusterMovesToRaft(t *testing.T) {
	t.Parallel()
	ensemble, err := testkit.StartZooKeeper(testkit.Context(t), testkit.Options{})
	testkit.Check(t, err)
	defer func() { testkit.Check(t, ensemble.Close()) }()

	follow(t, open(t, zooKeeperPage), func(r *reader) {
		r.rename("zk1:2181,zk2:2181,zk3:2181/tidemark", ensemble.Connect())
		r.skipTo("tidemark migrate-to-raft")
		f, blocks := r.newFleet(6), r.page.blocks("properties")
		controller, prepared := blocks[len(blocks)-2], blocks[len(blocks)-1]
		r.bootstrap = strings.Join(f.addresses(9092), ",")
		for id := 1; id <= 3; id++ {
			f.edit(id, "listeners=PLAINTEXT://k1:9092\nzookeeper.connect=zk1:2181,zk2:2181,zk3:2181/tidemark\ncontroller.quorum.request.timeout.ms=60000")
			f.launch(id)
			f.edit(id+3, controller+"controller.quorum.request.timeout.ms=60000")
			f.launch(id + 3)
		}
		for _, node := range f.nodes {
			node.await(ready)
		}
		p := r.produce("orders", f.addresses(9092))
		f.prepareMove(prepared, p)
		f.finalizeMove(p)

		for id := 1; id <= 6; id++ {
			f.files[id] = regexp.MustCompile(`(?m)^ *zookeeper\..*`).ReplaceAllString(f.files[id], "")
			if id <= 3 {
				f.edit(id, "process.roles=broker")
			}
			f.restart(id, p)
		}
		p.stop()
		r.until("tidemark configs --describe --entity-type topics --entity-name orders", "retention.ms=123456789")
		r.run("tidemark topics --describe --topic while-prepared")
		r.left = nil
	})
}

// prepareMove takes one broker there and back, and then all of them there.
func (f *fleet) prepareMove(lines string, p *producer) {
	const finalize = "tidemark migrate-to-raft server-4.properties --finalize"
	before := f.files[1]
	f.edit(1, lines)
	f.restart(1, p)
	f.run("tidemark topics --create --topic while-prepared")
	f.files[1] = before
	f.restart(1, p)
	f.refused(finalize, "broker 1 runs without")

	for id := 1; id <= 3; id++ {
		f.edit(id, lines)
		f.restart(id, p)
	}
	f.nodes[6].stop()
	f.until("tidemark migrate-to-raft server-4.properties 2>&1", "controller 6 cannot be reached")
	f.launch(6)
	f.through("tidemark migrate-to-raft")
	f.until("tidemark status", "elected in ZooKeeper")
}

// finalizeMove has the voter that founds the quorum die at the worst moment: once
// ZooKeeper is given up, and before it has read the znodes.
func (f *fleet) finalizeMove(p *producer) {
	f.run("tidemark configs --alter --entity-type topics --entity-name orders --add-config retention.ms=123456789")
	// A frozen controller is reported only when a request to it times out, which these nodes' never do.
	checkQuotas := f.changeMetadata(p)
	testkit.Check(f.t, f.nodes[4].process.Signal(syscall.SIGSTOP))
	f.through("tidemark migrate-to-raft")
	f.kill(4)
	for id := 1; id <= 3; id++ {
		f.nodes[id].await("has left ZooKeeper")
	}
	p.awaitWrite()
	f.until("tidemark status", "no active controller")
	f.launch(4)
	f.through("tidemark status")
	f.until("tidemark status", "voter")
	f.run("tidemark migrate-to-raft server-4.properties --finalize")
	checkQuotas()
	f.run("tidemark topics --create --topic on-raft")
	f.restart(1, p) // It still names ZooKeeper.
}

// changeMetadata gives one user after another a quota, so that commits race with the move.
// The function that it returns stops that, and wants every acknowledged quota to be there.
func (f *fleet) changeMetadata(p *producer) (check func()) {
	admin := kadm.NewClient(p.client)
	ctx, cancel := context.WithCancel(f.t.Context())
	acknowledged := make(chan []string, 1)
	go func() {
		var users []string
		for i := 0; wait.Sleep(ctx, 5*time.Millisecond) == nil; i++ {
			user := fmt.Sprint("user-", i)
			results, err := admin.AlterClientQuotas(ctx, []kadm.AlterClientQuotaEntry{{
				Entity: kadm.ClientQuotaEntity{{Type: "user", Name: &user}}, Ops: []kadm.AlterClientQuotaOp{{Key: "producer_byte_rate", Value: 1e6}},
			}})
			if err == nil && results[0].Err == nil {
				users = append(users, user)
			}
		}
		acknowledged <- users
	}()
	f.until("tidemark configs --describe --entity-type users", "user-1")
	return func() {
		cancel()
		users := <-acknowledged
		testkit.Eventually(f.t, func() error {
			quotas, err := admin.DescribeClientQuotas(f.t.Context(), false, nil)
			lost := slices.DeleteFunc(slices.Clone(users), func(user string) bool {
				return slices.ContainsFunc(quotas, func(q kadm.DescribedClientQuota) bool { return *q.Entity[0].Name == user })
			})
			if len(users) == 0 || len(lost) > 0 {
				return errors.Join(err, fmt.Errorf("of %d acknowledged quotas, those of %v are lost", len(users), lost))
			}
			return nil
		})
	}
}
