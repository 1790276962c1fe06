package manifest

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidemark-log/tidemark/internal/admin/ops"
	"github.com/tidemark-log/tidemark/internal/config"
)

// Plan is what it takes to make a cluster agree with a manifest.
type Plan struct {
	// Changes has a line for each, which starts with + for what is new, ~ for what changes, or - for what goes.
	Changes []string `json:"changes"`
	// Kept names what the cluster has and the manifest lacks, and that stays.
	Kept []string `json:"kept"`

	prune bool
	steps []func(context.Context) error
}

func newPlan(prune bool) *Plan { return &Plan{Changes: []string{}, Kept: []string{}, prune: prune} }

// Execute makes the changes, and stops at the first that fails.
func (p *Plan) Execute(ctx context.Context) error {
	for _, step := range p.steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (p *Plan) note(format string, args ...any) {
	p.Changes = append(p.Changes, fmt.Sprintf(format, args...))
}

// extra notes something that the manifest lacks, and reports whether it is to go.
func (p *Plan) extra(what string) bool {
	if p.prune {
		p.note("- %s", what)
	} else {
		p.Kept = append(p.Kept, what)
	}
	return p.prune
}

// transient reports whether a setting belongs to a mirror, a restore or a reassignment, and so in no file.
func transient(key string) bool {
	return key == config.MirrorKey || key == config.RestoreKey || strings.Contains(key, ".replication.throttled.")
}

// compare notes how one thing's settings differ. It returns the new values, with nil for the keys that go.
func (p *Plan) compare(subject string, have, want Settings) map[string]*string {
	edits := map[string]*string{}
	for _, key := range slices.Sorted(maps.Keys(want)) {
		old, had := have[key]
		value := want[key]
		switch {
		case value == nil || old != nil && *old == *value:
			continue
		case had && old == nil || config.IsSecret(key):
			p.note("~ %s: %s, a secret, is set anew", subject, key)
		case had:
			p.note("~ %s: %s=%s (was %s)", subject, key, *value, *old)
		default:
			p.note("+ %s: %s=%s", subject, key, *value)
		}
		edits[key] = (*string)(value)
	}
	for _, key := range slices.Sorted(maps.Keys(have)) {
		what := subject + ": " + key
		if have[key] != nil {
			what += "=" + string(*have[key])
		}
		if _, wanted := want[key]; !wanted && p.extra(what) {
			edits[key] = nil
		}
	}
	return edits
}

// configure plans the changes to the settings of a topic or of brokers.
func (p *Plan) configure(cl *ops.Client, r ops.Resource, have, want Settings) error {
	if err := checkSettings(r, have, want); err != nil {
		return err
	}
	if edits := p.compare(r.String(), have, want); len(edits) > 0 {
		p.steps = append(p.steps, func(ctx context.Context) error { return cl.AlterConfigs(ctx, ops.Edits{r: edits}) })
	}
	return nil
}

func checkSettings(r ops.Resource, have, want Settings) error {
	for _, key := range slices.Sorted(maps.Keys(want)) {
		if old, had := have[key]; want[key] == nil && (!had || old != nil) {
			return fmt.Errorf("%s: %s is null, which keeps a secret that is set already: give its value, or leave it out", r, key)
		} else if transient(key) {
			return fmt.Errorf("%s: %s belongs to a running mirror or reassignment: leave it out", r, key)
		}
	}
	return nil
}
