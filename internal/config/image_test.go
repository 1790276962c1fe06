package config

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"
)

// loadInImage loads with the given mount points, each with its type after a space if
// that is no disk, and with data in one directory.
func loadInImage(mounts, data string, environ ...string) (*Node, []Notice, error) {
	table := "overlay / overlay rw 0 0\n/dev/vda /var/lib/tidemark ext4 rw 0 0\n"
	for _, mount := range SplitList(mounts) {
		table += "/dev/vda " + mount + " ext4 rw 0 0\n"
	}
	root := fstest.MapFS{"proc/self/mounts": {Data: []byte(table)}, "var/lib/tidemark/lost+found/x": {}}
	if data != "" {
		root[data[1:]+"/identity.json"] = &fstest.MapFile{}
	}
	return loadUnder(root, "", nil, append(environ, imageVariable+"=true"))
}

func TestTheImageUsesItsVolumeOrStops(t *testing.T) {
	const kafka = "/var/lib/kafka/data"
	for _, c := range []struct{ mounts, data, variable, want string }{
		{"", "", "", "uses [/var/lib/tidemark]"},
		{"/tmp", "", "", "uses [/var/lib/tidemark]"},
		{kafka + " tmpfs", "", "", "uses [/var/lib/tidemark]"},
		{kafka, "", "", "uses [/var/lib/kafka/data]"},
		{"/var/lib/kafka", "", "", "uses [/var/lib/kafka/data]"},
		{"/bitnami", "", "", "uses [/bitnami/kafka/data]"},
		{kafka + ",/tmp/kafka-logs", "", "", "set KAFKA_LOG_DIRS to the volumes"},
		{kafka, imageData, "", "has data in /var/lib/tidemark"},
		{"/data", imageData, "KAFKA_LOG_DIR=/data", "has data in /var/lib/tidemark"},
		{kafka, imageData, "KAFKA_LOG_DIRS=" + imageData, "uses [/var/lib/tidemark]"},
		{kafka, "", "KAFKA_LOG_DIRS=/tmp/kraft-combined-logs", "would not be used"},
		{kafka + ",/tmp tmpfs", "", "KAFKA_LOG_DIR=/tmp/logs", "would not be used"},
		{kafka, "", "KAFKA_METADATA_LOG_DIR=/tmp/meta", "uses [/var/lib/kafka/data], warned"},
		{"", "", "KAFKA_LOG_DIRS=/tmp/kafka-logs", "uses [/tmp/kafka-logs], warned"},
		{`/my\040disk`, "", "KAFKA_LOG_DIRS=/my disk/logs", "uses [/my disk/logs]"},
	} {
		n, notices, err := loadInImage(c.mounts, c.data, c.variable)
		if err != nil {
			contains(t, err.Error(), c.want)
			continue
		}
		got := fmt.Sprint("uses ", n.LogDirs)
		if strings.Contains(joined(notices), "on no volume") {
			got += ", warned"
		}
		equal(t, fmt.Sprint(c), got, c.want)
	}
}

func TestListenersAndEscapesInTheImage(t *testing.T) {
	for variable, want := range map[string]Listener{
		"": {Plaintext, Plaintext, ":9092", "localhost:9092"},
		"KAFKA_ADVERTISED_LISTENERS=PLAINTEXT://localhost:19092": {Plaintext, Plaintext, ":19092", "localhost:19092"},
	} {
		n, _, err := loadInImage("", "", variable, `KAFKA_SSL_KEY_PASSWORD=a\\b\nc`)
		if err != nil {
			t.Fatal(err)
		}
		equal(t, variable, n.Listeners[0], want)
		equal(t, "escapes", n.Raw("ssl.")["key.password"], "a\\b\nc")
	}
}
