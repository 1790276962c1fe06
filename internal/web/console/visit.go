package console

import (
	"errors"
	"net/http"
	"strconv"
	"strings"

	"github.com/tidemark-log/tidemark/internal/admin/doctor"
	"github.com/tidemark-log/tidemark/internal/admin/inspect"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/security/auth"
)

// visit is one request being served.
type visit struct {
	*Server
	w    http.ResponseWriter
	r    *http.Request
	node *Node
	who  auth.Identity

	// These are set for the routes of pages.
	survey *inspect.Survey
	facts  *doctor.Cluster // of the topics that the user may see
}

// frame is what every page is sent.
type frame struct {
	Cluster string         `json:"cluster,omitempty"`
	Node    int32          `json:"node"`
	User    string         `json:"user,omitempty"`
	Health  *doctor.Health `json:"health,omitempty"`
	Dev     *DevState      `json:"dev,omitempty"`
	// One of these is set. The frame stays useful beside an error.
	Page  any    `json:"page,omitempty"`
	Error string `json:"error,omitempty"`
}

var errNoNode = errors.New("No node is running. Start one.") //nolint:revive,staticcheck // It is shown as a sentence.

func (v *visit) page(build func(*visit) (any, error)) error {
	var f frame
	if v.Controls != nil {
		f.Dev = new(v.Controls.State())
	}
	err := errNoNode
	if v.node != nil {
		v.survey = v.surveys.get(v.r.Context(), v.node.Cluster)
		if err := v.node.Guard.Enforces(v.survey.Image); err != nil {
			return refuse(http.StatusForbidden, "Open the console of a secured broker, since %v.", err)
		}
		v.facts = v.survey.Facts(v.SeesTopic)
		f.Cluster, f.Node, f.Health = v.survey.Image.ClusterID, v.survey.Config.ID, new(v.facts.Health())
		f.Page, err = build(v)
	}
	if v.who.User != auth.Anonymous {
		f.User = v.who.User
	}
	status := http.StatusOK
	if err != nil {
		f.Page, f.Error, status = nil, err.Error(), statusOf(err)
	}
	writeJSON(v.w, status, f)
	return nil
}

func (v *visit) metrics() error {
	if v.node == nil {
		return errNoNode
	}
	err := v.requireCluster()
	if err == nil {
		v.node.Metrics.Serve(v.w, v.r, v)
	}
	return err
}

func (v *visit) doctor() (any, error) { return doctor.Examine(v.facts), v.requireCluster() }

func (v *visit) param(name string) string { return v.r.URL.Query().Get(name) }

// number returns a parameter, or otherwise if it is none.
func (v *visit) number(name string, otherwise int64) int64 {
	if n, err := strconv.ParseInt(v.param(name), 10, 64); err == nil {
		return n
	}
	return otherwise
}

// matcher returns a test of whether a text holds what the user typed into the page's filter.
func (v *visit) matcher() func(text string) bool {
	filter := strings.ToLower(v.param("filter"))
	return func(text string) bool { return filter == "" || strings.Contains(strings.ToLower(text), filter) }
}

// topic returns the topic that the request names. One that the user may not see
// is reported as one that does not exist.
func (v *visit) topic() (*metadata.Topic, error) {
	name := v.param("topic")
	if t := v.survey.Image.Topic(name); t != nil && v.SeesTopic(name) {
		return t, nil
	}
	return nil, refuse(http.StatusNotFound, "There is no topic %q.", name)
}

func (v *visit) partitionOf(t *metadata.Topic) (metadata.PartitionID, error) {
	index := v.number("partition", 0)
	if index < 0 || index >= int64(t.NumPartitions()) {
		return metadata.PartitionID{}, refuse(http.StatusNotFound, "The partitions of %s are 0 to %d.", t.Name, t.NumPartitions()-1)
	}
	return metadata.PartitionID{TopicID: t.ID, Index: int32(index)}, nil
}

// paging says which part of a long list is sent.
type paging struct {
	Total int `json:"total"`
	Page  int `json:"page"`
	Pages int `json:"pages"`
}

func pageOf[T any](v *visit, all []T, size int) ([]T, paging) {
	p := paging{Total: len(all), Pages: max(1, (len(all)+size-1)/size)}
	p.Page = int(min(max(v.number("page", 1), 1), int64(p.Pages)))
	return append([]T{}, all[(p.Page-1)*size:min(p.Page*size, len(all))]...), p
}
