package cli

import (
	"archive/zip"
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/admin/doctor"
	"github.com/tidemark-log/tidemark/internal/admin/ops"
	"github.com/tidemark-log/tidemark/internal/base/version"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
	"github.com/tidemark-log/tidemark/internal/tools/cli/screen"
)

// bundle is the files of a bug report. It takes what it can get, since the cluster is likely unwell.
type bundle struct {
	files   map[string][]byte
	missing []string
}

func (b *bundle) miss(what string, err error) {
	if err != nil {
		b.missing = append(b.missing, fmt.Sprintf("%s: %v", what, err))
	}
}

func (b *bundle) addJSON(name string, value any) {
	text, err := screen.EncodeJSON(value, "  ")
	b.miss(name, err)
	b.files[name] = []byte(config.HideURLSecrets(text))
}

func (a *app) writeBundle(ctx context.Context, conn *connection, file string) error {
	b := &bundle{files: map[string][]byte{}, missing: []string{}}
	err := createPrivately(file, func(out *os.File) error {
		if err := b.collect(ctx, conn); err != nil {
			return err
		}
		return b.write(out)
	})
	if err != nil {
		return err
	}
	for _, what := range b.missing {
		a.warn("left out: %s", what)
	}
	a.result(map[string]any{"file": file, "missing": b.missing}, func() {
		a.out.Printf("Wrote %s. It has no passwords, keys or records. It does name hosts, topics, groups and users.\n", file)
	})
	return nil
}

func (b *bundle) collect(ctx context.Context, conn *connection) error {
	nodes, _, err := conn.nodes()
	if err != nil {
		return err
	}
	view, err := conn.view(ctx)
	if err != nil {
		return err
	}
	unwell := slices.DeleteFunc(view.Health(), func(p *cluster.PartitionHealth) bool { return p.Condition == cluster.Healthy })
	nodes.LoadReplicas(ctx, view, unwell)
	b.addJSON("status.json", map[string]any{"time": time.Now(), "command": version.String(), "cluster": view, "problems": view.Problems(), "partitions": unwell})
	if b.miss("the topics and findings", view.TopicsErr); view.TopicsErr == nil {
		b.miss("the topics and findings", conn.with(ctx, func(ctx context.Context, cl *ops.Client) error { return b.addTopics(ctx, cl, view) }))
	}
	reports, failures := nodes.DiagnoseAll(ctx, view, status.DiagnoseRequest{Report: true})
	for _, failure := range failures {
		b.missing = append(b.missing, failure.Error())
	}
	for _, d := range reports {
		for name, data := range d.Report {
			b.files[fmt.Sprintf("node-%d%s", d.ID, path.Clean("/"+strings.ReplaceAll(name, `\`, "/")))] = data
		}
	}
	return ctx.Err()
}

func (b *bundle) addTopics(ctx context.Context, cl *ops.Client, view *cluster.View) error {
	unchecked, err := cl.LoadSafetyConfigs(ctx, view)
	if err != nil {
		return err
	}
	b.addJSON("findings.json", map[string]any{"findings": doctor.Examine(view), "notChecked": unchecked})
	err = cl.LoadConfigs(ctx, view.Topics)
	b.addJSON("topics.json", view.Topics)
	return err
}

func (b *bundle) write(out *os.File) error {
	if len(b.missing) > 0 {
		b.files["missing.txt"] = []byte(strings.Join(b.missing, "\n") + "\n")
	}
	archive := zip.NewWriter(out)
	for _, name := range slices.Sorted(maps.Keys(b.files)) {
		w, err := archive.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Deflate, Modified: time.Now()})
		if err == nil {
			_, err = w.Write(b.files[name])
		}
		if err != nil {
			return err
		}
	}
	return archive.Close()
}
