package node

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
	"github.com/tidemark-log/tidemark/internal/security/auth"
)

func (n *Node) diagnose(ctx context.Context, admin *auth.Identity, req status.DiagnoseRequest) (d status.Diagnosis, err error) {
	d.ID = n.opts.Config.ID
	if req.Audit {
		d.Audit = n.api.Guard.Audit.Recent()
	}
	if req.Profile != "" {
		d.Profile, err = profile(ctx, req.Profile, req.Duration)
	}
	if req.Report && err == nil {
		d.Report, err = n.report(ctx, admin)
	}
	return d, err
}

// profile returns one of the whole process. It holds functions and counts, and no data.
func profile(ctx context.Context, kind string, duration time.Duration) ([]byte, error) {
	var out bytes.Buffer
	switch {
	case !slices.Contains(status.Profiles(), kind):
		return nil, errcode.New(kerr.InvalidRequest, "There is no profile %.40q: ask for one of %s.", kind, strings.Join(status.Profiles(), ", "))
	case kind != "cpu":
		err := pprof.Lookup(kind).WriteTo(&out, 0)
		return out.Bytes(), err
	case duration <= 0 || duration > status.MaxProfileDuration:
		return nil, errcode.New(kerr.InvalidRequest, "A profile of the CPU must last above zero, and at most %v.", status.MaxProfileDuration)
	case pprof.StartCPUProfile(&out) != nil:
		return nil, errcode.New(kerr.InvalidRequest, "The CPU of this process is being profiled already: wait for that to end.")
	}
	err := wait.Sleep(ctx, duration)
	pprof.StopCPUProfile()
	return out.Bytes(), err
}

// report returns the node's files of a bug report. Nothing here may read a log's records,
// a credential or a Sensitive setting.
func (n *Node) report(ctx context.Context, admin *auth.Identity) (map[string][]byte, error) {
	var errs []error
	keep := func(data []byte, err error) []byte {
		errs = append(errs, err)
		return data
	}
	asJSON := func(value any) []byte { return keep(json.MarshalIndent(value, "", "  ")) }
	files := map[string][]byte{
		"settings.properties": []byte(describeSettings(n.config.Load())),
		"log.txt":             []byte(config.HideURLSecrets(strings.Join(n.api.Log.Recent(), "\n") + "\n")),
		"metrics.txt":         keep(n.metrics.Text(ctx, n.api.Guard, admin)),
		"heap.pprof":          keep(profile(ctx, "heap", 0)),
		"goroutine.pprof":     keep(profile(ctx, "goroutine", 0)),
		"runtime.json": asJSON(map[string]any{
			"go": runtime.Version(), "os": runtime.GOOS, "arch": runtime.GOARCH, "cpus": runtime.GOMAXPROCS(0), "time": time.Now(),
		}),
	}
	if n.api.Replicas != nil {
		files["replicas.json"] = asJSON(slices.DeleteFunc(n.api.Replicas.Status(), func(r status.Replica) bool {
			return !n.api.Guard.Allows(admin, kmsg.ACLOperationDescribe, kmsg.ACLResourceTypeTopic, r.Topic)
		}))
	}
	return files, errors.Join(errs...)
}

// describeSettings lists those that are not defaults.
func describeSettings(cfg *config.Node) string {
	var text strings.Builder
	for _, e := range cfg.DescribeBroker() {
		switch {
		case e.Source == kmsg.ConfigSourceDefaultConfig:
		case e.Value == nil || config.Sensitive(e.Name):
			fmt.Fprintf(&text, "%s=[hidden]\n", e.Name)
		default:
			fmt.Fprintf(&text, "%s=%s\n", e.Name, config.HideURLSecrets(*e.Value))
		}
	}
	return text.String()
}
