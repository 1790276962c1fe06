package testkit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// zooKeeperJar is where Debian's zookeeper package puts the server.
const zooKeeperJar = "/usr/share/java/zookeeper.jar"

// ZooKeeper is an ensemble of real servers on loopback. They are Nodes, so they
// can be killed, frozen and started again. Clusters share it by chroots.
type ZooKeeper struct {
	Nodes []*Node

	cluster *Cluster
	chroots atomic.Int32
}

// StartZooKeeper starts Options.Nodes servers, by default one, and waits until
// they serve. Options.Properties and Configure apply to zoo.cfg. The servers
// tick every 200 ms, so sessions can be short, and do not sync their disks.
func StartZooKeeper(ctx context.Context, opts Options) (*ZooKeeper, error) {
	if _, err := os.Stat(zooKeeperJar); err != nil {
		return nil, fmt.Errorf("install Debian's zookeeper package: %w", err)
	}
	program := Program{Name: "ZooKeeper", server: zooKeeperJava("server.quorum.QuorumPeerMain")}
	c, err := New(ctx, Options{Program: program, Nodes: cmp.Or(opts.Nodes, 1), Parent: opts.Parent})
	if err != nil {
		return nil, err
	}
	z := &ZooKeeper{Nodes: c.Nodes, cluster: c}
	if err = z.configure(opts); err == nil {
		err = z.Start(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, z.Close())
	}
	return z, nil
}

func zooKeeperJava(class string) []string {
	// The jar's manifest names neither a logger nor the codecs that TLS needs.
	jars := zooKeeperJar + ":/usr/share/java/slf4j-simple.jar:/usr/share/java/netty-codec.jar:/usr/share/java/netty-resolver.jar" +
		":/usr/share/java/netty-transport-native-unix-common.jar"
	return slices.Concat([]string{"java", "-cp", jars, "-Xmx512M", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"},
		ShortLivedJVM(), []string{"org.apache.zookeeper." + class})
}

func (z *ZooKeeper) configure(opts Options) error {
	shared := map[string]string{
		"tickTime": "200", "initLimit": "300", "syncLimit": "100", "maxSessionTimeout": "600000", "maxClientCnxns": "0",
		"forceSync": "no", "preAllocSize": "1024", "admin.enableServer": "false", "4lw.commands.whitelist": "srvr",
	}
	for _, n := range z.Nodes {
		quorum, quorumErr := n.Reserve()
		election, electionErr := n.Reserve()
		err := errors.Join(quorumErr, electionErr, os.MkdirAll(n.Data, 0o755),
			os.WriteFile(filepath.Join(n.Data, "myid"), fmt.Append(nil, n.ID), 0o644))
		if err != nil {
			return err
		}
		if _, port, _ := net.SplitHostPort(election); len(z.Nodes) > 1 {
			shared[fmt.Sprint("server.", n.ID)] = quorum + ":" + port
		}
	}
	for _, n := range z.Nodes {
		host, port, _ := net.SplitHostPort(n.Addr)
		n.Properties = map[string]string{"dataDir": n.Data, "clientPortAddress": host, "clientPort": port}
		maps.Copy(n.Properties, shared)
		maps.Copy(n.Properties, opts.Properties)
		if opts.Configure != nil {
			opts.Configure(n)
		}
	}
	return nil
}

// Start starts the servers that are not running, and waits until all serve.
func (z *ZooKeeper) Start(ctx context.Context) error {
	if err := z.cluster.Launch(); err != nil {
		return err
	}
	_, err := z.Leader(ctx)
	return err
}

// Leader waits until every running server serves, and returns the one that leads.
func (z *ZooKeeper) Leader(ctx context.Context) (leader *Node, err error) {
	err = z.cluster.Await(ctx, func() error {
		leader = nil
		for _, n := range z.Nodes {
			if !n.Running() {
				continue
			}
			if report, err := zooKeeperReport(n.Addr); !strings.Contains(report, "Mode: ") {
				return errors.Join(fmt.Errorf("ZooKeeper server %d does not serve: %s", n.ID, report), err)
			} else if !strings.Contains(report, "Mode: follower") {
				leader = n
			}
		}
		if leader == nil {
			return errors.New("no ZooKeeper server leads")
		}
		return nil
	})
	return leader, err
}

func zooKeeperReport(addr string) (string, error) {
	conn, err := net.DialTimeout("tcp", addr, time.Second)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(2 * time.Second))
	if _, err := io.WriteString(conn, "srvr"); err != nil {
		return "", err
	}
	report, err := io.ReadAll(conn)
	return string(report), err
}

// Connect returns a value for zookeeper.connect with a chroot not given before.
// In Options.Properties, it makes a cluster keep its metadata there.
func (z *ZooKeeper) Connect() string {
	return fmt.Sprintf("%s/cluster-%d", z.cluster.Bootstrap(), z.chroots.Add(1))
}

// Close kills the servers and deletes their files.
func (z *ZooKeeper) Close() error { return z.cluster.Close() }

// MainWithZooKeeper is a TestMain whose tests share one ensemble.
func MainWithZooKeeper(m *testing.M, shared **ZooKeeper, opts Options) {
	ctx, cancel := context.WithTimeout(context.Background(), waitTimeout)
	defer cancel()
	z, err := StartZooKeeper(ctx, opts)
	if err == nil {
		*shared = z
		m.Run()
		err = z.Close()
	}
	if err != nil {
		panic(err) // The only way to fail that runs the caller's deferred calls.
	}
}
