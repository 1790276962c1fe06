package initfiles

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark-log/tidemark/internal/config"
)

func list(text string) []string { return config.SplitList(text) }

func TestFilesLoadWithoutRemarks(t *testing.T) {
	checkFiles(t, false)
	checkFiles(t, true)
}

func checkFiles(t *testing.T, insecure bool) {
	const data = `D:\new data #1`
	cluster, err := Generate(Options{Insecure: insecure, Hosts: list("k1,k2,k3,k4:19092,10.0.0.5,fd00::6"), Racks: list("a,a,b,b,zürich #2,zürich #2"), Data: data})
	if err != nil || len(cluster.Warnings) > 0 {
		t.Fatal(err, cluster.Warnings)
	}
	var controllers []string
	for i, n := range cluster.Nodes {
		text := cluster.Files[i].Text
		path := filepath.Join(t.TempDir(), "server.properties")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		cfg, notices, err := config.Load(path, nil, nil)
		if err != nil || len(notices) > 0 {
			t.Fatalf("%v %v\n%s", err, notices, text)
		}
		if cfg.Rack != n.Rack || cfg.LogDirs[0] != data || cfg.Listeners[0].Advertised != n.Address || len(cfg.Quorum.Voters) != 3 || cfg.Security.Authorizer == insecure {
			t.Errorf("node %d is misread:\n%s", n.ID, text)
		}
		if strings.Contains(text, "replication.factor") || strings.Contains(text, "min.insync") {
			t.Errorf("node %d states what is safe when left out:\n%s", n.ID, text)
		}
		if cfg.Controller {
			controllers = append(controllers, n.Controller)
		}
	}
	if want := list("k1:9093,k3:9093,10.0.0.5:9093"); !slices.Equal(controllers, want) {
		t.Errorf("the controllers are %v, want one in each rack: %v", controllers, want)
	}
}

func TestWeakAndWrongClusters(t *testing.T) {
	for want, o := range map[string]Options{
		"with one controller":         {Hosts: list("k1,k2"), Data: "/d"},
		"one rack holds most":         {Hosts: list("k1,k2,k3"), Racks: list("a,b,a"), Data: "/d"},
		"at least one host":           {Data: "/d"},
		"each host's rack":            {Hosts: list("k1,k2"), Racks: list("a"), Data: "/d"},
		"as the rack of k1":           {Hosts: list("k1"), Racks: []string{"a\nnode.id=9"}, Data: "/d"},
		"as an alias":                 {Hosts: list("k1"), Aliases: list("lb:9092"), Data: "/d"},
		"an odd number":               {Hosts: list("k1,k2,k3"), Controllers: 2, Data: "/d"},
		"both listen on k1:9092":      {Hosts: list("k1,k1"), Data: "/d"},
		"both listen on k1:9093":      {Hosts: list("k1:9092,k1:9093"), Data: "/d"},
		`"0.0.0.0" is not a host`:     {Hosts: list("0.0.0.0"), Data: "/d"},
		`"k1 k2" is not a host`:       {Hosts: list("k1 k2"), Data: "/d"},
		`"k1:kafka" is not a host`:    {Hosts: list("k1:kafka"), Data: "/d"},
		"as the data directory: give": {Hosts: list("k1"), Data: "/a,/b"},
	} {
		if cluster, err := Generate(o); !strings.Contains(fmt.Sprint(cluster.Warnings, err), want) {
			t.Errorf("%+v: got %v, %v; want %q", o, cluster.Warnings, err, want)
		}
	}
}
