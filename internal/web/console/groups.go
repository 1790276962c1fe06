package console

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/tidemark-log/tidemark/internal/admin/inspect"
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
func (v *visit) visibleGroups(only string) []inspect.Group {
	groups := slices.DeleteFunc(v.node.Cluster.Groups(v.r.Context(), only), func(g inspect.Group) bool { return !v.SeesGroup(g.ID) })
	for i := range groups {
		commits := slices.DeleteFunc(groups[i].Commits, func(c inspect.Commit) bool { return !v.SeesTopic(c.Topic) })
		slices.SortFunc(commits, func(a, b inspect.Commit) int {
			return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
		})
		groups[i].Commits = commits
	}
	return groups
}

func summarize(g inspect.Group) groupRow {
	row := groupRow{ID: g.ID, State: g.State, Type: g.Type, Coordinator: g.Coordinator, Topics: []string{}}
	for _, c := range g.Commits {
		row.Topics = append(row.Topics, c.Topic)
		row.Lag, row.Seconds, row.Partial = row.Lag+max(c.Lag, 0), max(row.Seconds, c.Seconds), row.Partial || c.Lag < 0
	}
	row.Topics = slices.Compact(row.Topics)
	return row
}

func (v *visit) groups() (any, error) {
	var rows []groupRow
	matches := v.matcher()
	for _, g := range v.visibleGroups("") {
		if matches(g.ID) {
			rows = append(rows, summarize(g))
		}
	}
	var page struct {
		paging
		Groups []groupRow `json:"groups"`
	}
	page.Groups, page.paging = pageOf(v, rows, listPage)
	return page, nil
}

func (v *visit) group() (any, error) {
	id := v.param("group")
	found := v.visibleGroups(id)
	if id == "" || len(found) == 0 {
		return nil, refuse(http.StatusNotFound, "There is no group %q, or its coordinator did not answer.", id)
	}
	var page struct {
		paging
		Group   groupRow         `json:"group"`
		Members []inspect.Member `json:"members"`
		Commits []inspect.Commit `json:"commits"`
	}
	page.Group, page.Members = summarize(found[0]), append([]inspect.Member{}, found[0].Members...)
	page.Commits, page.paging = pageOf(v, found[0].Commits, listPage)
	return page, nil
}
