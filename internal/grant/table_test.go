package grant_test

import (
	"flag"
	"maps"
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"pgregory.net/rapid"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/grant"
)

// TestChangesEqualARebuild checks a table that is changed step by step against one built afresh,
// and that each change's reach names every cluster whose grants it alters.
func TestChangesEqualARebuild(t *testing.T) {
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == seed.DefValue {
		NewWithT(t).Expect(seed.Value.Set("1")).To(Succeed())
	}
	clusters := []grant.Cluster{m1, {Name: "m2"}}
	name := rapid.SampledFrom([]string{"a", "b", "c"})
	names := rapid.SliceOfN(rapid.SampledFrom([]string{"m1", "m2", "m3"}), 0, 2)
	rules := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) rbacv1.PolicyRule {
		return proxy(rapid.SampledFrom([]string{"get", "create", "*", "list"}).Draw(t, "verb"), names.Draw(t, "clusters")...)
	}), 0, 3)
	subjects := rapid.SliceOfN(rapid.SampledFrom([]rbacv1.Subject{subject("User", "alice"), subject("Group", "dev"), subject("Group", "system:masters")}), 0, 3)

	rapid.Check(t, func(t *rapid.T) {
		g, live, objects := NewWithT(t), grant.NewTable("ops"), map[string]func(*grant.Table) grant.Reach{}
		for step := range rapid.IntRange(1, 30).Draw(t, "steps") {
			var key string
			var change func(*grant.Table) grant.Reach
			switch n := name.Draw(t, "name"); rapid.IntRange(0, 5).Draw(t, "action") {
			case 0:
				object := role(n, rules.Draw(t, "rules")...)
				key, change = "role "+n, func(table *grant.Table) grant.Reach { return table.SetRole(object) }
			case 1:
				object := binding(n, name.Draw(t, "role"), subjects.Draw(t, "subjects")...)
				key, change = "binding "+n, func(table *grant.Table) grant.Reach { return table.SetBinding(object) }
			case 2:
				object := fleetBinding(n, func(s *v1alpha1.FleetBindingSpec) {
					if s.ClusterNames = names.Draw(t, "clusters"); len(s.ClusterNames) == 0 {
						s.ClusterSelector = &metav1.LabelSelector{MatchLabels: m1.Labels}
					}
				})
				object.Generation = int64(step)
				key, change = "fleet "+n, func(table *grant.Table) grant.Reach { return table.SetFleetBinding(object) }
			case 3:
				key, change = "role "+n, func(table *grant.Table) grant.Reach { return table.DeleteRole(n) }
			case 4:
				key, change = "binding "+n, func(table *grant.Table) grant.Reach { return table.DeleteBinding(n) }
			case 5:
				key, change = "fleet "+n, func(table *grant.Table) grant.Reach { return table.DeleteFleetBinding(n) }
			}
			before := []grant.ClusterGrants{live.GrantsOn(clusters[0], now), live.GrantsOn(clusters[1], now)}
			reach, rebuilt := change(live), grant.NewTable("ops")
			objects[key] = change
			for _, key := range slices.Sorted(maps.Keys(objects)) {
				objects[key](rebuilt)
			}
			for i, cluster := range clusters {
				grants, caller := live.GrantsOn(cluster, now), grant.UserInfo{User: "alice", Groups: []string{"dev"}}
				g.Expect(grants.Entries).To(HaveExactElements(rebuilt.GrantsOn(cluster, now).Entries))
				got, _ := live.Decide(cluster, caller, grant.Create, now)
				want, _ := rebuilt.Decide(cluster, caller, grant.Create, now)
				g.Expect(got).To(And(HaveField("Sent", want.Sent), HaveField("Bindings", HaveExactElements(want.Bindings))))
				selected := slices.ContainsFunc(reach.Selectors, func(s labels.Selector) bool { return s.Matches(cluster.Labels) })
				if !reach.All && !selected && !slices.Contains(reach.Names, cluster.Name) {
					g.Expect(grants.Entries).To(HaveExactElements(before[i].Entries))
				}
			}
		}
	})
}
