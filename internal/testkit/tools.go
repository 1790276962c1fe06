package testkit

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
)

// Tool returns the command for one of Kafka's tools, named as its script is
// without "kafka-" and ".sh". A name with a dot is taken as a class, or as a
// .java file, to run with Kafka's jars.
func Tool(ctx context.Context, name string, args ...string) (*exec.Cmd, error) {
	class := ToolClass(name)
	if class == "" {
		return nil, fmt.Errorf("no Kafka tool is named %q", name)
	}
	java, err := kafkaJava(ctx)
	if err != nil {
		return nil, err
	}
	if measures := strings.HasSuffix(name, "-perf-test") || name == "e2e-latency"; !measures {
		java = append(java, ShortLivedJVM()...)
	}
	return Command(ctx, slices.Concat(java, []string{"-Xmx512M", class}, args)...), nil
}

// ToolClass returns the Java class of a tool named as for Tool, or "".
func ToolClass(name string) string {
	if strings.Contains(name, ".") {
		return name
	}
	class, ok := map[string]string{
		"acls":                   "tools.AclCommand",
		"broker-api-versions":    "tools.BrokerApiVersionsCommand",
		"cluster":                "tools.ClusterTool",
		"configs":                "tools.ConfigCommand",
		"connect-distributed":    "connect.cli.ConnectDistributed",
		"console-consumer":       "tools.consumer.ConsoleConsumer",
		"console-producer":       "tools.ConsoleProducer",
		"console-share-consumer": "tools.consumer.ConsoleShareConsumer",
		"consumer-groups":        "tools.consumer.group.ConsumerGroupCommand",
		"consumer-perf-test":     "tools.ConsumerPerformance",
		"delete-records":         "tools.DeleteRecordsCommand",
		"dump-log":               "tools.DumpLogSegments",
		"e2e-latency":            "tools.EndToEndLatency",
		"features":               "tools.FeatureCommand",
		"get-offsets":            "tools.GetOffsetShell",
		"groups":                 "tools.GroupsCommand",
		"leader-election":        "tools.LeaderElectionCommand",
		"log-dirs":               "tools.LogDirsCommand",
		"metadata-quorum":        "tools.MetadataQuorumCommand",
		"producer-perf-test":     "tools.ProducerPerformance",
		"reassign-partitions":    "tools.reassign.ReassignPartitionsCommand",
		"replica-verification":   "tools.ReplicaVerificationTool",
		"share-groups":           "tools.consumer.group.ShareGroupCommand",
		"topics":                 "tools.TopicCommand",
		"transactions":           "tools.TransactionsCommand",
	}[name]
	if !ok {
		return ""
	}
	return "org.apache.kafka." + class
}
