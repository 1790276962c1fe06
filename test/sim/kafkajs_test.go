package sim

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestOnlyKafkajsSeesBrokersChangeWithALeader(t *testing.T) {
	runScenario(t, statedPlan(), func(s scenario) {
		topic := s.newTopic("t", 1, 2, 3)
		// describe returns broker 2 as a client of these versions sees it at a broker.
		describe := func(at int32, apiVersions, metadata int16) (host, rack string) {
			s.close()
			if apiVersions >= 0 {
				s.check(codeOf(ask[*kmsg.ApiVersionsResponse](s.client, at, apiVersions, &kmsg.ApiVersionsRequest{})))
			}
			response, err := ask[*kmsg.MetadataResponse](s.client, at, metadata, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &topic.name}}})
			s.check(err)
			for _, b := range response.Brokers {
				if host = b.Host; b.NodeID == 2 && b.Rack != nil {
					return host, *b.Rack
				} else if b.NodeID == 2 {
					break
				}
			}
			return host, ""
		}
		host, before := describe(2, 2, 6)
		s.want(host != hostOf(2) && strings.EqualFold(host, hostOf(2)), "kafkajs is sent to %q", host)
		s.machine(1).stop()
		time.Sleep(10 * time.Millisecond)
		_, after := describe(2, 2, 6)
		_, elsewhere := describe(3, -1, 6)
		s.want(after != before && elsewhere == after, "the rack was %q, and is now %q at one broker and %q at another", before, after, elsewhere)
		for _, versions := range [][2]int16{{0, 6}, {2, 7}, {-1, 5}, {-1, 12}} {
			host, rack := describe(2, versions[0], versions[1])
			s.want(host == hostOf(2) && rack == "", "a client of versions %v sees host %q and rack %q", versions, host, rack)
		}
	})
}
