package raft

import (
	"strings"
	"testing"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/config"
)

func TestAControllerLeavesKafkasDataUntouched(t *testing.T) {
	disk, cfg := vfs.NewMem().Mount(), &config.Node{MetadataDir: "/data"}
	const state = "/data/__cluster_metadata-0/quorum-state"
	must(t, disk.MkdirAll("/data/__cluster_metadata-0"))
	must(t, vfs.WriteAtomic(disk, state, []byte("{}")))
	if _, err := Open(Options{Config: cfg, FS: disk}); err == nil || !strings.Contains(err.Error(), "tidemark mirror") {
		t.Fatalf("got %v", err)
	}
	if entries, err := disk.ReadDir("/data"); err != nil || len(entries) != 1 {
		t.Fatalf("the directory holds %v: %v", entries, err)
	}

	// What is only formatted holds no data.
	must(t, disk.Remove(state))
	must(t, vfs.WriteAtomic(disk, "/data/"+metaPropertiesName, []byte("version=1\n")))
	must(t, (&Store{config: cfg, fs: disk}).refuseKafka())
}
