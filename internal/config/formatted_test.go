package config

import (
	"fmt"
	"os"
	"testing"

	"github.com/twmb/franz-go/pkg/kbin"
)

// testdata/formatted is what Kafka 4.4 wrote for:
//
//	kafka-storage format -t 4L6g3nShT-eMCtK--X86sw --initial-controllers 1@n1:9093:…,2@n2:9093:… --add-scram 'SCRAM-SHA-256=[name=alice,…]'
const formattedNode = `process.roles=broker,controller
node.id=1
controller.quorum.bootstrap.servers=n1:9093,n2:9093
listeners=PLAINTEXT://:9092,CONTROLLER://:9093
controller.listener.names=CONTROLLER
log.dirs=testdata/formatted,testdata/absent
`

func TestAFormattedDirectoryNamesTheCluster(t *testing.T) {
	n, notices := mustLoad(t, formattedNode)
	equal(t, "cluster", n.ClusterID, "4L6g3nShT-eMCtK--X86sw")
	contains(t, joined(notices), "alice", "tidemark users")
	equal(t, "voters", fmt.Sprint(n.Quorum.FormattedVoters), "[{1 n1:9093} {2 n2:9093}]")

	for line, want := range map[string]string{
		"tidemark.cluster.id=MkU3OEVBNTcwNTJENDM2Qk": "formatted for cluster 4L6g3nShT-eMCtK--X86sw",
		"node.id=2": "formatted for node 1",
	} {
		_, _, err := Load(writeFile(t, formattedNode+line), nil, nil)
		contains(t, fmt.Sprint(err), want, "meta.properties")
	}
}

func FuzzCheckpoint(f *testing.F) {
	data, err := os.ReadFile("testdata/formatted/__cluster_metadata-0/00000000000000000000-0000000000.checkpoint")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(data)
	f.Fuzz(func(t *testing.T, data []byte) {
		voters, users, _ := parseCheckpoint(data)
		unchecked := readVoters(&kbin.Reader{Src: data}) // The checksum keeps most input from it.
		if max(len(voters)+len(users), len(unchecked)) > len(data) {
			t.Errorf("%d bytes gave %d voters, %d users and %d more", len(data), len(voters), len(users), len(unchecked))
		}
	})
}
