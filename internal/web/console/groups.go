package console

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/tidemark-log/tidemark/internal/protocol/status"
	"github.com/tidemark-log/tidemark/internal/web"
)

type groupRow struct {
	ID          string   `json:"id"`
	State       string   `json:"state"`
	Type        string   `json:"type"`
	Coordinator int32    `json:"coordinator"`
	Topics      []string `json:"topics"`
	Lag         int64    `json:"lag"`
	Seconds     float64  `json:"seconds"`
	// Partial is set if the leader of some partition did not answer.
	Partial bool `json:"partial"`
}

// visibleGroups returns the groups, and their commits, that the user may see.
func (r *request) visibleGroups(only string) []status.Group {
	groups := slices.DeleteFunc(r.client.Groups(r.Context(), only), func(g status.Group) bool { return !r.SeesGroup(g.ID) })
	for i := range groups {
		commits := slices.DeleteFunc(groups[i].Commits, func(c status.Commit) bool { return !r.SeesTopic(c.Topic) })
		slices.SortFunc(commits, func(a, b status.Commit) int {
			return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
		})
		groups[i].Commits = commits
	}
	return groups
}

func summarize(g status.Group) groupRow {
	row := groupRow{ID: g.ID, State: g.State, Type: g.Type, Coordinator: g.Coordinator, Topics: []string{}}
	for _, c := range g.Commits {
		row.Topics = append(row.Topics, c.Topic)
		row.Lag, row.Seconds, row.Partial = row.Lag+max(c.Lag, 0), max(row.Seconds, c.Seconds), row.Partial || c.Lag < 0
	}
	row.Topics = slices.Compact(row.Topics)
	return row
}

func (r *request) groups() (any, error) {
	var rows []groupRow
	matches := r.matcher()
	for _, g := range r.visibleGroups("") {
		if matches(g.ID) {
			rows = append(rows, summarize(g))
		}
	}
	var page struct {
		paging
		Groups []groupRow `json:"groups"`
	}
	page.Groups, page.paging = pageOf(r, rows, listPage)
	return page, nil
}

func (r *request) group() (any, error) {
	id := r.param("group")
	found := r.visibleGroups(id)
	if id == "" || len(found) == 0 {
		return nil, web.Errorf(http.StatusNotFound, "There is no group %q, or its coordinator did not answer.", id)
	}
	var page struct {
		paging
		Group   groupRow             `json:"group"`
		Members []status.GroupMember `json:"members"`
		Commits []status.Commit      `json:"commits"`
	}
	page.Group, page.Members = summarize(found[0]), append([]status.GroupMember{}, found[0].Members...)
	page.Commits, page.paging = pageOf(r, found[0].Commits, listPage)
	return page, nil
}
