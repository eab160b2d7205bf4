package doctor

import (
	"cmp"
	"context"
	"slices"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/grant"
	"github.com/fleetauth/fleetauth/internal/kube"
)

// checkLocks finds a Lock whose misspelt cluster leaves the real one open.
func checkLocks(ctx context.Context, hub *kube.Server) (findings []Finding) {
	var locks v1alpha1.LockList
	var clusters v1alpha1.ClusterList
	if err := cmp.Or(hub.List(ctx, &locks), hub.List(ctx, &clusters)); err != nil {
		return []Finding{unchecked("Locks", err)}
	}
	for _, lock := range locks.Items {
		absent := slices.DeleteFunc(lock.Spec.ClusterNames, func(name string) bool {
			return slices.ContainsFunc(clusters.Items, func(cluster v1alpha1.Cluster) bool { return cluster.Name == name })
		})
		if len(absent) > 0 && lock.Status.ExpiredGeneration != lock.Generation {
			findings = append(findings, Finding{"Lock " + lock.Name, ResultWarning, "the hub has no Cluster " + grant.Abridge(absent, ", "),
				"correct clusterNames: kubectl edit locks.fleetauth.io " + lock.Name})
		}
	}
	return findings
}
