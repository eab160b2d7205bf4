package report_test

import (
	"bytes"
	"context"
	"encoding/csv"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	proxyv1 "github.com/fleetauth/fleetauth/api/proxy/v1"
	"github.com/fleetauth/fleetauth/internal/access"
	"github.com/fleetauth/fleetauth/internal/grant"
	"github.com/fleetauth/fleetauth/internal/report"
)

const markup = `"><script>document.body.remove()</script><img src=x onerror=document.body.remove()>`

// largeReview has 200 subjects and 40 clusters. Ten subjects are admins, one is locked, and one member is unknown.
func largeReview() *access.Review {
	review := &access.Review{Hub: "https://hub.example.com", Time: time.Date(2030, 1, 31, 18, 0, 0, 0, time.UTC)}
	for c := range 40 {
		part := access.ClusterReview{Cluster: fmt.Sprintf("%s-%02d", []string{"prod", "staging"}[c%2], c)}
		part.Locked = []access.Locked{{Kind: "User", Name: "user-003", Lock: proxyv1.Lock{Name: "left", Reason: markup}}}
		if c == 4 {
			part.Unknown = "not ready: " + markup
		}
		for s := range 200 {
			right := access.Right{Kind: "User", Name: fmt.Sprintf("user-%03d", s), Origin: grant.FromHub, Grant: "FleetBinding/team", Role: "view"}
			switch {
			case s == 0:
				right.Name = markup
			case s%20 == 1:
				right.Role, right.Admin = "cluster-admin", c != 4
			case s%3 == 0:
				right.Role, right.Namespace = "edit", "team-a"
			}
			if c%3 > 0 {
				right.ExpiresAt = &metav1.Time{Time: review.Time.Add(time.Hour)}
			}
			if (s+c)%4 == 0 || s%20 == 1 {
				part.Rights = append(part.Rights, right)
			}
		}
		review.Clusters = append(review.Clusters, part)
	}
	return review
}

// Set REPORT_SCREENSHOT to a path that ends in .png to see the page.
func TestPageInChromium(t *testing.T) {
	if _, err := exec.LookPath("chromium"); err != nil {
		t.Skip("chromium is not installed; Debian's package chromium has it")
	}
	g, page := NewWithT(t), filepath.Join(t.TempDir(), "report.html")
	var text bytes.Buffer
	g.Expect(report.HTML(&text, largeReview())).To(Succeed())
	g.Expect(os.WriteFile(page, text.Bytes(), 0o600)).To(Succeed())
	show := func(filter, action string) string {
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
		defer cancel()
		out, err := exec.CommandContext(ctx, "chromium", "--headless", "--no-sandbox", "--disable-background-networking", "--window-size=1500,900", action, "file://"+page+"#"+filter).Output()
		g.Expect(err).NotTo(HaveOccurred())
		return string(out)
	}
	for filter, rows := range map[string][2]int{"": {200, 40}, "admin=on&cluster=PROD": {10, 20}, "locked=on": {1, 40}, "subject=%3Cscript%3E": {1, 40}} {
		dom := show(filter, "--dump-dom")
		g.Expect(regexp.MustCompile(`id="count">([^<]*)`).FindStringSubmatch(dom)).To(ContainElement(fmt.Sprintf("%d of 200 subjects, %d of 40 clusters", rows[0], rows[1])))
		g.Expect(regexp.MustCompile(`<tr><th scope="row"`).FindAllString(dom, -1)).To(HaveLen(rows[0]))
	}
	if path := os.Getenv("REPORT_SCREENSHOT"); path != "" {
		show("", "--screenshot="+path)
	}
}

func TestNamesStayTextInASpreadsheet(t *testing.T) {
	g := NewWithT(t)
	for name, cell := range map[string]string{
		"=1+1": "'=1+1", "+1": "'+1", "-1": "'-1", "@SUM(A1)": "'@SUM(A1)", "a; =1": "a;' =1", "\t=1": "\t'=1", "a;=1": "a;'=1",
		`a,"b"`: `a,"b"`, "ada@example.com": "ada@example.com", "team-a": "team-a",
	} {
		var text bytes.Buffer
		g.Expect(report.CSV(&text, &access.Review{Clusters: []access.ClusterReview{{Cluster: "prod", Rights: []access.Right{{Name: name}}}}})).To(Succeed())
		g.Expect(csv.NewReader(&text).ReadAll()).To(HaveExactElements(ContainElement("name"), ContainElement(cell)))
	}
}
