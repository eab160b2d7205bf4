// Package report writes a review of the fleet's access as a page or as a spreadsheet.
package report

import (
	"encoding/csv"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/fleetauth/fleetauth/internal/access"
)

var formula = regexp.MustCompile(`(^|[;\t\r\n])([ "]*[=+\-@])`)

// CSV writes one row for each right, each locked subject and each unknown member.
func CSV(out io.Writer, review *access.Review) error {
	rows := [][]string{{"cluster", "record", "kind", "name", "origin", "role", "namespace", "admin", "expires", "lock", "grant", "request", "verbs", "binding", "note"}}
	for _, part := range review.Clusters {
		if part.Unknown != "" {
			rows = append(rows, []string{0: part.Cluster, 1: "unknown", 14: part.Unknown})
		}
		for _, r := range part.Rights {
			admin, note := strconv.FormatBool(r.Admin), ""
			if r.MembersOwn {
				note = "the binding is the member's own"
			}
			if part.Unknown != "" {
				admin = "unknown"
			}
			rows = append(rows, []string{
				part.Cluster, "right", r.Kind, r.Name, string(r.Origin), r.Role, r.Namespace, admin, access.Expiry(r.ExpiresAt), r.Lock,
				r.Grant, r.Request, strings.Join(r.Verbs, " "), r.Binding, note,
			})
		}
		for _, l := range part.Locked {
			rows = append(rows, []string{0: part.Cluster, 1: "lock", 2: l.Kind, 3: l.Name, 8: access.Expiry(l.Lock.ExpiresAt), 9: l.Lock.Name, 14: l.Lock.Reason})
		}
	}
	for _, row := range rows {
		for i, cell := range row {
			row[i] = asText(cell)
		}
	}
	return csv.NewWriter(out).WriteAll(rows)
}

// asText keeps a spreadsheet from reading a cell as a formula. One that splits at semicolons or tabs
// would begin a cell after each of those too.
func asText(cell string) string {
	return formula.ReplaceAllString(cell, "$1'$2")
}
