package console

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/admin/ops"
	"github.com/tidemark-log/tidemark/internal/security/audit"
	"github.com/tidemark-log/tidemark/internal/security/auth"
	"github.com/tidemark-log/tidemark/internal/web"
)

const (
	actionTimeout  = 30 * time.Second
	maxActionBytes = 2 << 20
)

// action is a change that a user can make. The node makes it under its own login, so
// permit and run must between them check every right that a broker would.
type action struct {
	name string
	// page is the route of the page that offers it.
	page string
	// permit checks what is known before the form is filled in.
	permit func(*request) error
	// run changes nothing unless the form is confirmed.
	run func(*request, context.Context, form) (outcome, error)
}

func actions() []action {
	return []action{
		{"create-topic", "/api/topics", (*request).mayCreateTopics, (*request).createTopic},
		{"write-record", "/api/topic", onTopic(kmsg.ACLOperationWrite), (*request).writeRecord},
		{"change-settings", "/api/topic", onTopic(kmsg.ACLOperationAlterConfigs), (*request).changeSettings},
		{"reset-offsets", "/api/group", (*request).mayResetOffsets, (*request).resetOffsets},
	}
}

// form is what the page sends: first for a preview, and then confirmed.
type form struct {
	Fields    map[string]string `json:"fields"`
	Confirmed bool              `json:"confirmed"`
	// Offsets are those of the preview of a reset, so that what is done is what was shown.
	Offsets []newOffset `json:"offsets"`
}

func (f form) text(name string) string { return strings.TrimSpace(f.Fields[name]) }

// outcome says what an action would do, or has done.
type outcome struct {
	Summary string `json:"summary"`
	// Command does the same.
	Command string `json:"command"`
	// Warnings say what may be lost.
	Warnings []string         `json:"warnings,omitempty"`
	Settings []changedSetting `json:"settings,omitempty"`
	Offsets  []newOffset      `json:"offsets,omitempty"`
	// Record is where one was written.
	Record *position `json:"record,omitempty"`
}

// offered returns the actions of the requested page that the user may take.
func (r *request) offered() (names []string) {
	for _, a := range actions() {
		if a.page == r.URL.Path && r.permit(a) == nil {
			names = append(names, a.name)
		}
	}
	return names
}

func (r *request) permit(a action) error {
	switch {
	case r.Identity.User == auth.Anonymous:
		return web.Errorf(http.StatusForbidden, "The console changes nothing without a login. Use the `tidemark` commands.")
	case !r.snapshot.Current:
		return web.Errorf(http.StatusServiceUnavailable, "This node has no current metadata, so it changes nothing.")
	}
	return a.permit(r)
}

func (r *request) permitted() (action, error) {
	all := actions()
	i := slices.IndexFunc(all, func(a action) bool { return a.name == r.param("do") })
	if i < 0 {
		return action{}, web.Errorf(http.StatusNotFound, "There is no such action.")
	}
	return all[i], r.permit(all[i])
}

func (r *request) actionPage() (any, error) {
	_, err := r.permitted()
	return struct{}{}, err
}

func (r *request) act() (_ any, err error) {
	defer func() {
		if err != nil && web.StatusOf(err) == http.StatusForbidden {
			r.Guard.Audit.RefusedHTTP(r.actor(), r.Method, "Console:"+r.URL.Path, err.Error())
		}
	}()
	a, err := r.permitted()
	if err != nil {
		return nil, err
	}
	// Another site's page cannot send this type unasked, even from a browser that does not say where a request comes from.
	if r.Header.Get("Content-Type") != "application/json" {
		return nil, web.Errorf(http.StatusUnsupportedMediaType, "An action must be sent as application/json.")
	}
	var f form
	if err := json.NewDecoder(io.LimitReader(r.Body, maxActionBytes)).Decode(&f); err != nil {
		return nil, badInput("The form is malformed, or longer than %d MiB.", maxActionBytes>>20)
	}
	ctx, cancel := context.WithTimeout(r.Context(), actionTimeout)
	defer cancel()
	return a.run(r, ctx, f)
}

// withClient connects for the length of use.
func (r *request) withClient(ctx context.Context, use func(*ops.Client) error, options ...kgo.Opt) error {
	client, err := r.connect(ctx, options...)
	if err != nil {
		return web.Errorf(http.StatusServiceUnavailable, "Nothing was changed, because no broker could be reached: %v.", err)
	}
	defer client.Close()
	if err = use(client); errors.Is(err, context.DeadlineExceeded) {
		return web.Errorf(http.StatusGatewayTimeout, "The cluster did not answer in time. If you had confirmed, the change may still be made: look before you try again.")
	}
	return err
}

func (r *request) actor() audit.Actor {
	return audit.Actor{User: r.Identity.User, Host: r.Identity.Host}
}

// audit names the user, since the brokers' own entries name this node.
func (r *request) audit(key kmsg.Key, kind kmsg.ACLResourceType, name, detail string) {
	r.Guard.Audit.Changed(r.actor(), key.Name(), audit.Resource(kind, name), detail+", in the console")
}

func (r *request) require(op kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) error {
	if r.Allows(op, kind, name) {
		return nil
	}
	return web.Errorf(http.StatusForbidden, "%s lacks the right %s on %s.", r.Identity.Principal, op, audit.Resource(kind, name))
}

func badInput(format string, args ...any) error {
	return web.Errorf(http.StatusBadRequest, format, args...)
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// quoted returns a word as a POSIX shell must be given it.
func quoted(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// flag returns a command's flag with a space before it, or nothing if it has no value.
func flag(name, value string) string {
	switch {
	case value == "":
		return ""
	case value[0] == '-':
		return " --" + name + "=" + quoted(value)
	}
	return " --" + name + " " + quoted(value)
}
