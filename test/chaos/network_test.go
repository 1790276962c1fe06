//go:build chaos && linux

package chaos

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

// A host is the last byte of an address. Nodes are the hosts 1 to nodes. The two
// others are in the test's own namespace.
type host = int32

const (
	nodes              = 3
	clientHost    host = nodes + 1
	zookeeperHost host = nodes + 2

	mtu = 9000
	// maxDelayed bounds the packets that wait. More are dropped, as by any router.
	maxDelayed = 10_000
)

// network routes IP packets between the TUN devices of the hosts. Doing so here
// takes neither netem nor a firewall, which many kernels lack.
type network struct {
	subnet  int
	devices [zookeeperHost + 1]*os.File
	links   atomic.Pointer[linkConditions]
	delayed atomic.Int32
	// faultyPackets counts the packets that were dropped or delayed.
	faultyPackets atomic.Int64
}

// linkConditions says what happens to the packets from one host to another.
type linkConditions func(from, to host) link

type link struct {
	loss  float64
	delay time.Duration
}

func newNetwork(t *testing.T, subnet int) *network {
	n := &network{subnet: subnet}
	n.heal()
	var routers sync.WaitGroup
	t.Cleanup(routers.Wait)
	for h := host(1); h <= clientHost; h++ {
		device, err := openTUN(n.name(h))
		testkit.Check(t, err)
		t.Cleanup(func() { _ = device.Close() })
		n.devices[h] = device
		testkit.Check(t, n.configure(h))
	}
	n.devices[zookeeperHost] = n.devices[clientHost]
	for _, device := range n.devices[1 : clientHost+1] {
		routers.Go(func() { n.route(device) })
	}
	return n
}

// name is that of a host's device, and of a node's namespace.
func (n *network) name(h host) string { return fmt.Sprintf("chaos%d-%d", n.subnet, h) }

func (n *network) address(h host) string { return fmt.Sprintf("10.77.%d.%d", n.subnet, h) }

func (n *network) configure(h host) error {
	name := n.name(h)
	if h == clientHost {
		return errors.Join(
			ip("address add %s/24 dev %s", n.address(h), name),
			ip("address add %s/24 dev %s", n.address(zookeeperHost), name),
			ip("link set %s up mtu %d", name, mtu))
	}
	return errors.Join(
		ip("netns add %s", name),
		ip("link set %s netns %[1]s", name),
		ip("-n %s address add %s/24 dev %[1]s", name, n.address(h)),
		ip("-n %s link set %[1]s up mtu %d", name, mtu),
		ip("-n %s link set lo up", name))
}

func openTUN(name string) (*os.File, error) {
	request, err := unix.NewIfreq(name)
	if err != nil {
		return nil, err
	}
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, fmt.Errorf("open /dev/net/tun: %w", err)
	}
	request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
	if err := unix.IoctlIfreq(fd, unix.TUNSETIFF, request); err != nil {
		return nil, errors.Join(fmt.Errorf("make device %s: %w", name, err), unix.Close(fd))
	}
	return os.NewFile(uintptr(fd), name), nil
}

func (n *network) set(w linkConditions) { n.links.Store(&w) }

func (n *network) heal() { n.set(func(host, host) link { return link{} }) }

// route passes on what a host sends, until its device is closed.
func (n *network) route(device *os.File) {
	for buffer := make([]byte, mtu); ; {
		size, err := device.Read(buffer)
		if err != nil {
			return
		}
		// An IPv4 header has the source at byte 12, and the destination at byte 16.
		if packet := buffer[:size]; size >= 20 && packet[0]>>4 == 4 {
			if from, to := host(packet[15]), host(packet[19]); to >= 1 && to <= zookeeperHost {
				n.carry(packet, (*n.links.Load())(from, to), n.devices[to])
			}
		}
	}
}

// carry ignores a failed write, which is one more lost packet.
func (n *network) carry(packet []byte, l link, to *os.File) {
	switch {
	case rand.Float64() < l.loss:
		n.faultyPackets.Add(1)
	case l.delay == 0:
		_, _ = to.Write(packet)
	case n.delayed.Load() < maxDelayed:
		n.faultyPackets.Add(1)
		n.delayed.Add(1)
		packet = bytes.Clone(packet)
		time.AfterFunc(l.delay, func() {
			_, _ = to.Write(packet)
			n.delayed.Add(-1)
		})
	}
}
