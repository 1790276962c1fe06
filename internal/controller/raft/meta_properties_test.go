package raft

import (
	"strings"
	"testing"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/config"
)

func TestAControllerLeavesKafkasDataUntouched(t *testing.T) {
	disk, cfg := vfs.NewMem().Mount(), &config.Node{MetadataDir: "/data"}
	must(t, disk.MkdirAll("/data"))
	must(t, vfs.WriteAtomic(disk, "/data/"+metaPropertiesName, []byte("version=1\n")))
	if _, err := Open(Options{Config: cfg, FS: disk}); err == nil || !strings.Contains(err.Error(), "tidemark mirror") {
		t.Fatalf("got %v", err)
	}
	if entries, err := disk.ReadDir("/data"); err != nil || len(entries) != 1 {
		t.Fatalf("the directory holds %v: %v", entries, err)
	}

	// What a waiting controller left in a crash is not Kafka's.
	must(t, vfs.WriteAtomic(disk, "/data/"+metaPropertiesName, []byte(metaPropertiesHeading+"version=1\n")))
	must(t, (&Store{config: cfg, fs: disk}).refuseKafka())
}
