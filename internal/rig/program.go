package rig

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Program is a broker that a Cluster can run.
type Program struct {
	// Name is "Tidemark" or "Kafka".
	Name string
	// server and format are commands that take a properties file as their last argument.
	server, format []string
}

// Binary builds tidemark from the checkout and returns its path. The variable
// TIDEMARK_BINARY names one to use instead.
func Binary(ctx context.Context) (string, error) {
	if given := os.Getenv("TIDEMARK_BINARY"); given != "" {
		return filepath.Abs(given)
	}
	root, err := Path()
	if err != nil {
		return "", err
	}
	dir, err := inCache(ctx, "binary", []byte(root), func(dir string) error {
		build := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-o", dir, "./cmd/tidemark")
		build.Dir = root
		return Quietly(build)
	})
	return filepath.Join(dir, "tidemark"), err
}

// Tidemark returns the program that Binary builds.
func Tidemark(ctx context.Context) (Program, error) {
	binary, err := Binary(ctx)
	return Program{Name: "Tidemark", server: []string{binary, "server"}}, err
}

// Kafka returns Apache Kafka's broker, with the heap and collector settings of
// its own start script.
func Kafka(ctx context.Context) (Program, error) {
	java, err := kafkaJava(ctx)
	return Program{
		Name: "Kafka",
		server: slices.Concat(java, strings.Fields(`-Xms1G -Xmx1G -server -XX:+UseG1GC -XX:MaxGCPauseMillis=20
			-XX:InitiatingHeapOccupancyPercent=35 -XX:+ExplicitGCInvokesConcurrent -XX:MaxInlineLevel=15
			-Dkafka.log.level=INFO kafka.Kafka`)),
		format: slices.Concat(java, ShortLivedJVM(), strings.Fields("kafka.tools.StorageTool format -t cmVmZXJlbmNlLWNsdXN0ZQ -c")),
	}, err
}

// KafkaJars returns the class path of Apache Kafka's broker, tools, Streams and
// Connect.
func KafkaJars(ctx context.Context) (string, error) { return Jars(ctx, "test", "kafka", "pom.xml") }

// ShortLivedJVM returns the flags that halve the cost of starting Java.
func ShortLivedJVM() []string { return []string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"} }

func kafkaJava(ctx context.Context) ([]string, error) {
	jars, err := KafkaJars(ctx)
	if err != nil {
		return nil, err
	}
	logging, err := Path("test", "kafka", "log4j2.properties")
	return []string{"java", "-cp", jars, "-Dlog4j2.configurationFile=" + logging}, err
}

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

// Command is exec.CommandContext for a process that must not outlive this one.
func Command(ctx context.Context, argv ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	dieWithParent(cmd)
	return cmd
}

// ToolClass returns the Java class of a tool named as for Tool, or "".
func ToolClass(name string) string {
	if strings.Contains(name, ".") {
		return name
	}
	class, ok := map[string]string{
		"acls":                 "tools.AclCommand",
		"broker-api-versions":  "tools.BrokerApiVersionsCommand",
		"cluster":              "tools.ClusterTool",
		"configs":              "tools.ConfigCommand",
		"connect-distributed":  "connect.cli.ConnectDistributed",
		"console-consumer":     "tools.consumer.ConsoleConsumer",
		"console-producer":     "tools.ConsoleProducer",
		"consumer-groups":      "tools.consumer.group.ConsumerGroupCommand",
		"consumer-perf-test":   "tools.ConsumerPerformance",
		"delete-records":       "tools.DeleteRecordsCommand",
		"dump-log":             "tools.DumpLogSegments",
		"e2e-latency":          "tools.EndToEndLatency",
		"features":             "tools.FeatureCommand",
		"get-offsets":          "tools.GetOffsetShell",
		"groups":               "tools.GroupsCommand",
		"leader-election":      "tools.LeaderElectionCommand",
		"log-dirs":             "tools.LogDirsCommand",
		"metadata-quorum":      "tools.MetadataQuorumCommand",
		"producer-perf-test":   "tools.ProducerPerformance",
		"reassign-partitions":  "tools.reassign.ReassignPartitionsCommand",
		"replica-verification": "tools.ReplicaVerificationTool",
		"topics":               "tools.TopicCommand",
		"transactions":         "tools.TransactionsCommand",
	}[name]
	if !ok {
		return ""
	}
	return "org.apache.kafka." + class
}
