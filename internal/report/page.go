package report

import (
	"cmp"
	_ "embed"
	"html/template"
	"io"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fleetauth/fleetauth/internal/access"
	"github.com/fleetauth/fleetauth/internal/grant"
)

//go:embed page.html
var pageSource string

var page = template.Must(template.New("page").Parse(pageSource))

type subject struct {
	Kind, Name string
	Origin     grant.Origin
}

type row struct {
	subject
	// Cells has one entry for each cluster.
	Cells []cell
}

// cell is all that one subject has on one cluster.
type cell struct {
	rights []access.Right
	locks  []string
	// Unknown says that the member could not be asked.
	Unknown bool
}

// HTML writes one page that loads nothing: a matrix of subjects and clusters.
func HTML(out io.Writer, review *access.Review) error {
	rows := map[subject]*row{}
	at := func(who subject, cluster int) *cell {
		if rows[who] == nil {
			rows[who] = &row{who, make([]cell, len(review.Clusters))}
			for i, part := range review.Clusters {
				rows[who].Cells[i].Unknown = part.Unknown != ""
			}
		}
		return &rows[who].Cells[cluster]
	}
	for i, part := range review.Clusters {
		for _, right := range part.Rights {
			c := at(subject{right.Kind, right.Name, right.Origin}, i)
			c.rights = append(c.rights, right)
		}
		for _, locked := range part.Locked {
			c := at(subject{locked.Kind, locked.Name, grant.FromHub}, i)
			c.locks = append(c.locks, "Lock "+locked.Lock.Name+": "+locked.Lock.Reason+" (ends: "+access.Expiry(locked.Lock.ExpiresAt)+")")
		}
	}
	return page.Execute(out, struct {
		*access.Review
		Rows []*row
	}{review, slices.SortedFunc(maps.Values(rows), func(a, b *row) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Origin, b.Origin))
	})})
}

// Marks returns the classes by which the page colours and filters the cell.
func (c cell) Marks() string {
	marks := sets.New[string]()
	mark := func(name string, applies bool) {
		if applies {
			marks.Insert(name)
		}
	}
	for _, right := range c.rights {
		mark("admin", right.Admin)
		mark("permanent", right.ExpiresAt == nil)
		mark("locked", right.Lock != "")
	}
	mark("locked", len(c.locks) > 0)
	mark("unknown", c.Unknown)
	return strings.Join(sets.List(marks), " ")
}

// Text names the cell's roles, those of an admin first.
func (c cell) Text() string {
	admin, others := sets.New[string](), sets.New[string]()
	for _, right := range c.rights {
		roles := others
		if right.Admin {
			roles = admin
		}
		switch {
		case c.Unknown:
			roles.Insert("may enter")
		case right.Namespace != "":
			roles.Insert(right.Role + " in " + right.Namespace)
		default:
			roles.Insert(cmp.Or(right.Role, "no role"))
		}
	}
	roles := append(sets.List(admin), sets.List(others)...)
	if len(roles) == 0 && len(c.locks) > 0 {
		return "locked"
	}
	return grant.Abridge(roles, ", ")
}

// Details has a line for each of the cell's locks and rights.
func (c cell) Details() string {
	lines := slices.Clone(c.locks)
	for _, right := range c.rights {
		line := "may enter"
		if right.Role != "" {
			line = right.Role + " in " + cmp.Or(right.Namespace, "the whole cluster")
		}
		if len(right.Verbs) > 0 {
			line += ", only for " + strings.Join(right.Verbs, ", ")
		}
		if right.Grant != "" {
			line += ", by " + right.Grant
		}
		if right.MembersOwn {
			line += ", through the member's own " + right.Binding
		}
		lines = append(lines, line+" (ends: "+access.Expiry(right.ExpiresAt)+")")
	}
	return strings.Join(lines, "\n")
}
