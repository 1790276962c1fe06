package console

import (
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/admin/doctor"
	"github.com/tidemark-log/tidemark/internal/admin/inspect"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
	"github.com/tidemark-log/tidemark/internal/security/auth"
	"github.com/tidemark-log/tidemark/internal/web"
)

// request is one request for a page's JSON.
type request struct {
	*console
	*web.Request
	client   *inspect.Client
	snapshot *inspect.Snapshot
	view     *cluster.View // the snapshot's, less what the user may not see
}

// response is what every page is sent.
type response struct {
	Cluster string         `json:"cluster,omitempty"`
	Node    int32          `json:"node"`
	User    string         `json:"user,omitempty"`
	Health  *doctor.Health `json:"health,omitempty"`
	Dev     *DevState      `json:"dev,omitempty"`
	// Stale says why the page may be out of date. Blind is set if it has nothing to show.
	Stale string `json:"stale,omitempty"`
	Blind bool   `json:"blind,omitempty"`
	// Limited is set for a user who may not see the pages about the whole cluster.
	Limited bool     `json:"limited,omitempty"`
	SignOut bool     `json:"signOut,omitempty"`
	Actions []string `json:"actions,omitempty"`
	// One of these is set. The rest stays useful beside an error.
	Page  any    `json:"page,omitempty"`
	Error string `json:"error,omitempty"`
}

func (r *request) serve(w http.ResponseWriter, build func(*request) (any, error)) error {
	resp := response{SignOut: r.ByPassword}
	if r.Method == http.MethodPost { // An action can outlast the server's usual limit.
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(2 * actionTimeout))
	}
	if r.controls != nil {
		resp.Dev = new(r.controls.State())
	}
	err := web.ErrNoNode
	if r.client != nil && r.Guard != nil {
		r.snapshot = r.snapshots.get(r.Context(), r.client)
		if err := r.Guard.Enforces(r.snapshot.Image); err != nil {
			return web.Errorf(http.StatusForbidden, "Open the console of a secured broker, since %s.", err)
		}
		r.view = r.visible(*r.snapshot.View)
		resp.Cluster, resp.Node, resp.Health = r.view.ClusterID, r.snapshot.Config.ID, r.health()
		resp.Stale, resp.Blind = r.staleness(), r.blind()
		resp.Limited, resp.Actions = r.RequireCluster() != nil, r.offered()
		if resp.Page, err = build(r); !r.snapshot.Current && web.StatusOf(err) == http.StatusNotFound {
			err = web.Errorf(http.StatusServiceUnavailable, "With no current metadata, this node cannot tell whether that exists.")
		}
	}
	if file, ok := resp.Page.(download); ok && err == nil {
		file.send(w)
		return nil
	}
	if r.Identity.User != auth.Anonymous {
		resp.User = r.Identity.User
	}
	w.Header().Set("Content-Type", "application/json")
	if err != nil {
		resp.Page, resp.Error = nil, err.Error()
		w.WriteHeader(web.StatusOf(err))
	}
	_ = json.NewEncoder(w).Encode(resp) // The browser may have gone.
	return nil
}

// visible removes from a copy of the view what the user may not see.
func (r *request) visible(view cluster.View) *cluster.View {
	view.Topics = view.TopicsWhere(func(t *cluster.Topic) bool { return r.SeesTopic(t.Name) })
	view.WeakWriters = slices.DeleteFunc(slices.Clone(view.WeakWriters), func(w status.WeakWriter) bool { return !r.SeesTopic(w.Topic) })
	if !r.AllowsOnCluster(kmsg.ACLOperationDescribeConfigs) {
		view.DefaultMinISR, view.Disagreements = 0, nil
	}
	return &view
}

func (r *request) mayOnTopic(op kmsg.ACLOperation, name string) bool {
	return r.Allows(op, kmsg.ACLResourceTypeTopic, name)
}

func (r *request) param(name string) string { return r.URL.Query().Get(name) }

// number returns a parameter, or fallback if it is not a number.
func (r *request) number(name string, fallback int64) int64 {
	if n, err := strconv.ParseInt(r.param(name), 10, 64); err == nil {
		return n
	}
	return fallback
}

// matcher returns a test of whether a text holds what the user typed into the page's filter.
func (r *request) matcher() func(text string) bool {
	filter := strings.ToLower(strings.Join(strings.Fields(r.param("filter")), " "))
	return func(text string) bool { return filter == "" || strings.Contains(strings.ToLower(text), filter) }
}

// topic returns the topic that the request names. One that the user may not see
// is reported as one that does not exist.
func (r *request) topic() (*metadata.Topic, error) {
	name := r.param("topic")
	if t := r.snapshot.Image.Topic(name); t != nil && r.SeesTopic(name) {
		return t, nil
	}
	return nil, web.Errorf(http.StatusNotFound, "There is no topic %q.", name)
}

func (r *request) partitionOf(t *metadata.Topic) (status.PartitionID, error) {
	index := r.number("partition", 0)
	if index < 0 || index >= int64(t.NumPartitions()) {
		return status.PartitionID{}, web.Errorf(http.StatusNotFound, "The partitions of %s are 0 to %d.", t.Name, t.NumPartitions()-1)
	}
	return status.PartitionID{TopicID: t.ID, Index: int32(index)}, nil
}

// paging says which part of a long list is sent.
type paging struct {
	Total int `json:"total"`
	Page  int `json:"page"`
	Pages int `json:"pages"`
}

func pageOf[T any](r *request, all []T, size int) ([]T, paging) {
	p := paging{Total: len(all), Pages: max(1, (len(all)+size-1)/size)}
	p.Page = int(min(max(r.number("page", 1), 1), int64(p.Pages)))
	return append([]T{}, all[(p.Page-1)*size:min(p.Page*size, len(all))]...), p
}
