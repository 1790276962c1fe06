package api

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// This file keeps kafkajs from dropping records.
//
// When part of a send() fails, kafkajs refreshes its metadata and sends again, but skips
// every broker object that has answered. If one of those now leads a partition that
// failed, send() succeeds without those records. So after a change to the partitions it
// must get new objects, which it makes for brokers whose host, port or rack has changed.
// The exception is the broker whose address it was started with: that object stays for
// good, unless the address is spelt differently.

// The newest versions that kafkajs sends. It has no other mark, as users choose its client
// id. It asks for versions on its first connection only.
const (
	kafkajsAPIVersions     = 2
	kafkajsMetadata        = 6
	kafkajsProduce         = 7
	kafkajsTxnOffsetCommit = 1
)

// mayBeKafkajs reports whether the request looks like one of kafkajs. So do those
// of a few clients that speak Kafka 2.0's protocol, for which the changes mean nothing.
func (c *call) mayBeKafkajs(itsVersion int16) bool {
	return c.req.Version == itsVersion && !c.session.notKafkajs
}

// varyBrokers changes the brokers of a reply so that kafkajs replaces its objects when a
// leader or an ISR of the reply's topics has changed, and only then.
func (c *call) varyBrokers(resp *kmsg.MetadataResponse) {
	var changes int64
	for _, t := range resp.Topics {
		if topic := c.image.TopicByID(t.TopicID); topic != nil {
			for _, p := range topic.Partitions() {
				changes += int64(p.PartitionEpoch)
			}
		}
	}
	for i := range resp.Brokers {
		b := &resp.Brokers[i]
		b.Host = alternateSpelling(b.Host, c.req.Conn.TLS != nil)
		if changes > 0 {
			b.Rack = new(fmt.Sprintf("%s#%d", c.image.Broker(b.NodeID).Rack, changes))
		}
	}
}

// alternateSpelling returns the same host as nobody would write it, in a form that its certificate
// still matches. An IPv4 address has no such form, and stays as it is under TLS.
func alternateSpelling(host string, tls bool) string {
	ip, err := netip.ParseAddr(host)
	switch {
	case err != nil:
		return flipLastLetter(host)
	case ip.Is4() && tls:
		return host
	case ip.Is4():
		return netip.AddrFrom16(ip.As16()).String() // IPv4-mapped, as in RFC 4291
	case host == ip.StringExpanded():
		return ip.String()
	default:
		return ip.StringExpanded()
	}
}

func flipLastLetter(name string) string {
	i := strings.LastIndexFunc(name, func(r rune) bool { return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' })
	if i < 0 {
		return name
	}
	flipped := []byte(name)
	flipped[i] ^= 'a' ^ 'A'
	return string(flipped)
}
