package testkit

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Program is a broker that a Cluster can run.
type Program struct {
	// Name is "Tidemark", that and a commit, or "Kafka".
	Name string
	// server and format are commands that take a properties file as their last argument.
	server, format      []string
	inProcess, inMemory bool
	// unsafeDefaults says that its topics have one copy unless the settings ask for more.
	unsafeDefaults bool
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
	// go test reuses a result until a file or directory that the test opened has
	// changed, and cannot see what the compiler reads.
	for _, source := range []string{"cmd", "internal"} {
		_ = filepath.WalkDir(filepath.Join(root, source), func(string, fs.DirEntry, error) error { return nil })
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

// Release returns the Tidemark of an earlier commit, which it builds once from
// the checkout's git history.
func Release(ctx context.Context, commit string) (Program, error) {
	root, err := Path()
	if err != nil {
		return Program{}, err
	}
	dir, err := Cached(ctx, "release-"+commit, nil, func(dir string) error {
		source, archive := filepath.Join(dir, "source"), filepath.Join(dir, "source.tar")
		defer os.RemoveAll(source)
		defer os.Remove(archive)
		if err := Quietly(Command(ctx, "git", "-C", root, "archive", "--prefix=source/", "-o", archive, commit)); err != nil {
			return fmt.Errorf("the clone must hold that commit (git fetch --unshallow): %w", err)
		}
		if err := Quietly(Command(ctx, "tar", "-xf", archive, "-C", dir)); err != nil {
			return err
		}
		return Quietly(Command(ctx, "go", "build", "-C", source, "-buildvcs=false", "-o", dir, "./cmd/tidemark"))
	})
	return Program{Name: "Tidemark " + commit, server: []string{filepath.Join(dir, "tidemark"), "server"}, unsafeDefaults: true}, err
}

// Kafka returns Apache Kafka's broker, with the heap and collector settings of
// its own start script.
func Kafka(ctx context.Context) (Program, error) {
	java, err := kafkaJava(ctx)
	return Program{
		Name: "Kafka", unsafeDefaults: true,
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
