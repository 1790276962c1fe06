package console

import (
	"crypto/rand"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
	"github.com/tidemark-log/tidemark/internal/web"
)

type groupRow struct {
	ID          string   `json:"id"`
	State       string   `json:"state"`
	Type        string   `json:"type"`
	Coordinator int32    `json:"coordinator"`
	Members     int      `json:"members"`
	Topics      []string `json:"topics"`
	// Lag and Missed are sums over the partitions with a commit, and Seconds is their highest.
	Lag     int64   `json:"lag"`
	Seconds float64 `json:"seconds"`
	Missed  int64   `json:"missed"`
	// Committed and Uncommitted count partitions. Waiting is the records in the latter.
	Committed   int   `json:"committed"`
	Uncommitted int   `json:"uncommitted"`
	Waiting     int64 `json:"waiting"`
	// Partial is set if some partition's figures are not known, and PartialTime if its time is not.
	Partial     bool   `json:"partial"`
	PartialTime bool   `json:"partialTime"`
	Problem     string `json:"problem,omitempty"`
	// These are sums, and zero but in a share group.
	status.ShareCounts
}

// visibleGroups returns the groups, and their partitions, that the user may see. It also says what may be missing.
func (r *request) visibleGroups(only string) (groups []status.Group, unchecked []string) {
	groups, unchecked = r.client.Groups(r.Context(), r.view, only)
	all := len(groups)
	groups = slices.DeleteFunc(groups, func(g status.Group) bool { return !r.SeesGroup(g.ID) })
	// A name that no ACL mentions stands for groups that do not exist, so that the notice does not give away whether any do.
	if only == "" && (len(groups) < all || !r.SeesGroup(rand.Text())) {
		unchecked = append(unchecked, fmt.Sprintf("any group that %s lacks the right to Describe", r.Identity.Principal))
	}
	for i, g := range groups {
		groups[i].Commits = slices.DeleteFunc(g.Commits, func(c status.Commit) bool { return !r.SeesTopic(c.Topic) })
		for _, m := range g.Members {
			maps.DeleteFunc(m.Assigned, func(topic string, _ []int32) bool { return !r.SeesTopic(topic) })
		}
	}
	return groups, unchecked
}

func (r *request) hiddenLag() []string {
	if r.seesAllTopics() {
		return nil
	}
	return []string{fmt.Sprintf("the lag in any topic that %s lacks the right to Describe", r.Identity.Principal)}
}

func (r *request) seesAllTopics() bool {
	return len(r.view.Topics) == len(r.snapshot.View.Topics) && r.SeesTopic(rand.Text())
}

func summarize(g status.Group) groupRow {
	row := groupRow{ID: g.ID, State: g.State, Type: g.Type, Coordinator: g.Coordinator, Members: len(g.Members), Topics: []string{}, Problem: g.Problem}
	row.Partial, row.PartialTime = g.Problem != "", g.Problem != ""
	for _, c := range g.Commits {
		if row.Topics = append(row.Topics, c.Topic); c.ShareCounts != nil {
			row.InFlight, row.Redeliveries, row.DeadLetters = row.InFlight+c.InFlight, row.Redeliveries+c.Redeliveries, row.DeadLetters+c.DeadLetters
			if c.Offset == status.NoCommit {
				continue // Where it starts is decided by the first fetch.
			}
		}
		if row.Partial = row.Partial || c.Lag < 0; c.Offset == status.NoCommit {
			row.Uncommitted, row.Waiting = row.Uncommitted+1, row.Waiting+max(c.Lag, 0)
			continue
		}
		row.Committed, row.Lag, row.Missed = row.Committed+1, row.Lag+max(c.Lag, 0), row.Missed+c.Missed
		row.Seconds, row.PartialTime = max(row.Seconds, c.Seconds), row.PartialTime || c.Seconds < 0
	}
	row.Topics = slices.Compact(row.Topics)
	return row
}

func (r *request) groups() (any, error) {
	var page struct {
		paging
		Groups    []groupRow `json:"groups"`
		Unchecked []string   `json:"unchecked,omitempty"`
	}
	var rows []groupRow
	groups, unchecked := r.visibleGroups("")
	matches := r.matcher()
	for _, g := range groups {
		if row := summarize(g); matches(g.ID) || matches(g.State) || matches(g.Type) || slices.ContainsFunc(row.Topics, matches) {
			rows = append(rows, row)
		}
	}
	page.Groups, page.paging = pageOf(r, rows, listPage)
	page.Unchecked = append(unchecked, r.hiddenLag()...)
	return page, nil
}

type groupPage struct {
	paging
	Group     groupRow             `json:"group"`
	Members   []status.GroupMember `json:"members"`
	Commits   []commitRow          `json:"commits"`
	Trend     trend                `json:"trend"`
	Unchecked []string             `json:"unchecked,omitempty"`
}

type commitRow struct {
	status.Commit
	// Members are those that have the partition, as indexes into the page's.
	Members []int `json:"members"`
}

func (r *request) group() (any, error) {
	id := r.param("group")
	if id != "" && !r.SeesGroup(id) {
		return nil, web.Errorf(http.StatusForbidden, "%s lacks the right to Describe the group %q, if there is one.", r.Identity.Principal, id)
	}
	found, unchecked := r.visibleGroups(id)
	switch {
	case id == "" || len(found)+len(unchecked) == 0:
		return nil, web.Errorf(http.StatusNotFound, "There is no group %q.", id)
	case len(found) == 0:
		return nil, web.Errorf(http.StatusServiceUnavailable, "The group %q was not found, but it may be among %s.", id, strings.Join(unchecked, "; or "))
	}
	g := found[0]
	page := groupPage{Group: summarize(g), Members: append([]status.GroupMember{}, g.Members...), Commits: []commitRow{}, Unchecked: r.hiddenLag()}
	owners := map[cluster.PartitionID][]int{}
	for i, m := range g.Members {
		for topic, partitions := range m.Assigned {
			for _, partition := range partitions {
				at := cluster.PartitionID{Topic: topic, Partition: partition}
				owners[at] = append(owners[at], i)
			}
		}
	}
	var commits []status.Commit
	commits, page.paging = pageOf(r, g.Commits, listPage)
	for _, c := range commits {
		page.Commits = append(page.Commits, commitRow{c, append([]int{}, owners[cluster.PartitionID{Topic: c.Topic, Partition: c.Partition}]...)})
	}
	page.Trend = trendOf(r.client.GroupTrend(id), func(byTopic map[string]int64) map[string]int64 {
		var lag int64
		for topic, n := range byTopic {
			if r.SeesTopic(topic) {
				lag += n
			}
		}
		return map[string]int64{"lag": lag}
	})
	return page, nil
}
