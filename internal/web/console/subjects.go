package console

import (
	"net/http"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/tidemark-log/tidemark/internal/registry"
	"github.com/tidemark-log/tidemark/internal/registry/schema"
	"github.com/tidemark-log/tidemark/internal/web"
	"github.com/tidemark-log/tidemark/internal/web/schemas"
)

const subjectsPerPage = 100

func (r *request) schemaAccess() schemas.Access {
	return schemas.Access{Principal: r.Identity.Principal, Allows: r.Allows}
}

func (r *request) readRegistry(query func(*registry.State) error) error {
	api := r.registry()
	if api == nil {
		return web.Errorf(http.StatusNotFound, "The schema registry is off on this node. Set tidemark.schema.registry.listen on the brokers.")
	}
	if err := api.Read(r.Context(), query); err != nil {
		return web.Errorf(registry.AsError(err).Code.Status(), "%v", err)
	}
	return nil
}

type subjectRow struct {
	Subject string      `json:"subject"`
	Type    schema.Type `json:"type"`
	Version int32       `json:"version"`
	ID      int32       `json:"id"`
	Level   any         `json:"level"`
	Deleted bool        `json:"deleted"`
}

func rowOf(state *registry.State, e registry.Entry) subjectRow {
	config, _ := state.Config(e.Subject, true)
	return subjectRow{e.Subject, e.Format(), e.Version, e.ID, config[registry.LevelKey], e.Deleted}
}

func (r *request) subjects() (any, error) {
	var page struct {
		paging
		Subjects []subjectRow `json:"subjects"`
	}
	matches, access := r.matcher(), r.schemaAccess()
	err := r.readRegistry(func(state *registry.State) error {
		names := slices.DeleteFunc(state.Subjects(registry.AllContexts, false), func(name string) bool { return !matches(name) || !access.Sees(name) })
		names, page.paging = pageOf(r, names, subjectsPerPage)
		page.Subjects = []subjectRow{}
		for _, name := range names {
			latest, _ := state.Version(name, registry.Latest, false)
			page.Subjects = append(page.Subjects, rowOf(state, latest))
		}
		return nil
	})
	return page, err
}

type subjectPage struct {
	subjectRow
	Mode       registry.Mode        `json:"mode"`
	Text       string               `json:"text"`
	References []registry.Reference `json:"references"`
	Versions   []int32              `json:"versions"`
	// Difference has the lines of a unified diff from the version Against, if that is not zero.
	Against    int32    `json:"against"`
	Difference []string `json:"difference"`
}

// subject shows one version, and compares it with another: by default the one before.
func (r *request) subject() (any, error) {
	var page subjectPage
	var shown, other registry.Entry
	name := registry.Qualify(registry.DefaultContext, r.param("subject"))
	err := r.readRegistry(func(state *registry.State) (err error) {
		entries, _ := state.Versions(name, true)
		if entries == nil || !r.schemaAccess().Sees(name) {
			return registry.Errorf(registry.SubjectNotFound, "There is no subject %q.", name)
		}
		if shown, err = state.Version(name, int32(r.number("version", registry.Latest)), r.param("version") != "" || !state.IsLive(name)); err != nil {
			return err
		}
		against := r.number("against", 0)
		for _, e := range entries {
			if page.Versions = append(page.Versions, e.Version); int64(e.Version) == against || against == 0 && e.Version < shown.Version {
				other = e
			}
		}
		page.subjectRow = rowOf(state, shown)
		page.Mode, err = state.Mode(name, true)
		return err
	})
	if err != nil {
		return nil, err
	}
	page.Text, page.Against = shown.Pretty(), other.Version
	home, _ := registry.Split(name)
	for _, reference := range shown.References {
		reference.Subject = registry.Qualify(home, reference.Subject)
		page.References = append(page.References, reference)
	}
	if other.Version != 0 {
		const header = 2 // the lines that would name two files
		lines := slices.Collect(strings.Lines(udiff.Unified("", "", other.Pretty(), page.Text)))
		page.Difference = lines[min(header, len(lines)):]
	}
	return page, nil
}
