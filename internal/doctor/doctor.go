// Package doctor checks an install, its Clusters and its grants, and says how to fix what it finds. It changes nothing.
package doctor

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/fleetauth/fleetauth/internal/kube"
)

// The results of a check.
const (
	ResultOK      = "ok"
	ResultWarning = "warning"
	ResultFailed  = "failed"
	// ResultUnknown means that the check could not be made, which is never taken for a pass.
	ResultUnknown = "unknown"
)

// Finding is the result of one of doctor's checks.
type Finding struct {
	Check  string `json:"check"`
	Result string `json:"result"`
	Detail string `json:"detail"`
	// Fix is printed as it is, so any free text in it has to pass through shell.Word.
	Fix string `json:"fix,omitempty"`
}

// Diagnosis is the answer of doctor.
type Diagnosis struct {
	Findings []Finding `json:"findings"`
}

func passed(check, detail string) Finding { return Finding{check, ResultOK, detail, ""} }

func failed(check, detail, fix string) Finding { return Finding{check, ResultFailed, detail, fix} }

func unchecked(check string, err error) Finding {
	if meta.IsNoMatchError(err) {
		return failed(check, "the CRD is not installed", fixInstall)
	}
	if apierrors.IsForbidden(err) {
		return Finding{check, ResultUnknown, err.Error(), "run doctor as an admin of the hub"}
	}
	return Finding{check, ResultUnknown, err.Error(), "fix the other findings, and run doctor again"}
}

// Check examines the install, the FleetBindings and Locks, the roles that look like grants, and one Cluster or all.
func Check(ctx context.Context, hub *kube.Server, cluster string) ([]Finding, error) {
	// A hub that does not answer is one error, and not a finding for each check.
	if _, err := hub.WhoAmI(ctx); err != nil {
		return nil, kube.OnHub("reaching the hub", err)
	}
	return slices.Concat(checkInstall(ctx, hub), checkClusters(ctx, hub, cluster), checkFleetBindings(ctx, hub), checkLocks(ctx, hub), checkNearMisses(ctx, hub)), nil
}
