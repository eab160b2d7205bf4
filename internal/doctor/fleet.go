package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/grant"
	"github.com/fleetauth/fleetauth/internal/kube"
	"github.com/fleetauth/fleetauth/internal/member"
)

// expiryWarning is how long before their end doctor warns of tokens that nothing renews.
const expiryWarning = 14 * 24 * time.Hour

// caWarning is the same for a member's CA.
const caWarning = 30 * 24 * time.Hour

// FixCap names the two ways out for a member that caps tokens.
const FixCap = "give the Cluster a joinFrom, so that the operator joins it again by itself; or join it with --token-lifetime=never"

func checkClusters(ctx context.Context, hub *kube.Server, only string) (findings []Finding) {
	var clusters v1alpha1.ClusterList
	if err := hub.List(ctx, &clusters); err != nil {
		return []Finding{unchecked("Clusters", err)}
	}
	for _, cluster := range clusters.Items {
		if only == "" || cluster.Name == only {
			findings = append(append(findings, checkCluster(&cluster)), checkOutlook(&cluster)...)
		}
	}
	if only != "" && len(findings) == 0 {
		return []Finding{failed("Cluster "+only, "the hub has no such Cluster", "see the names: kubectl get fcl")}
	}
	return findings
}

func checkCluster(cluster *v1alpha1.Cluster) Finding {
	check, status := "Cluster "+cluster.Name, &cluster.Status
	ready := kube.CurrentReady(status.Conditions, cluster.Generation)
	renewed := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionTokensRenewed)
	switch {
	case !cluster.DeletionTimestamp.IsZero():
		return failed(check, "it is being deleted, and has not gone", memberCommand("unjoin", cluster)+" (or with only --force, if the member is gone for good)")
	case ready == nil:
		return failed(check, "the operator has not checked this spec", "wait a moment; if it stays so, see whether the operator runs")
	case ready.Reason == v1alpha1.ReasonSuspended:
		return Finding{check, ResultWarning, "suspended, so new roles and RBAC grants do not reach it", "kubectl patch fcl " + cluster.Name + ` --type=merge -p '{"spec":{"suspend":false}}'`}
	case ready.Status != metav1.ConditionTrue:
		return failed(check, ready.Reason+": "+ready.Message, clusterFix(cluster, ready.Reason))
	case renewed != nil && renewed.Status == metav1.ConditionFalse:
		return failed(check, "its tokens are not being renewed: "+renewed.Message, memberCommand("join", cluster))
	case renewed == nil && status.TokenExpiry != nil && time.Until(status.TokenExpiry.Time) < expiryWarning:
		return Finding{check, ResultWarning, "nothing renews its tokens, which expire at " + status.TokenExpiry.UTC().Format(time.RFC3339), fixSecrets(cluster)}
	case len(status.ForeignBindings) > 0:
		return Finding{check, ResultWarning, "Ready, but someone has bound names that begin with fleetauth: in the member, with " + grant.Abridge(status.ForeignBindings, ", "),
			"delete those bindings in the member, and use a FleetBinding; see what they give: kubectl fleetauth report --cluster=" + cluster.Name + " -o csv"}
	case len(status.IgnoredSubjects) > 0:
		return Finding{check, ResultWarning, "Ready, but grants name subjects that are ignored", "see which, and why: kubectl fleetauth who-can " + cluster.Name}
	}
	return passed(check, "Ready, Kubernetes "+status.KubernetesVersion)
}

// checkOutlook finds what does no harm to a Cluster today, but will.
func checkOutlook(cluster *v1alpha1.Cluster) (findings []Finding) {
	warn := func(detail, fix string) {
		findings = append(findings, Finding{"Cluster " + cluster.Name, ResultWarning, detail, fix})
	}
	if warning := member.CapWarning(cluster); warning != "" {
		warn(warning, FixCap)
	}
	if expiry := cluster.Status.CAExpiry; expiry != nil && time.Until(expiry.Time) < caWarning {
		warn("the CA by which it is verified expires at "+expiry.UTC().Format(time.RFC3339), "rotate the member's CA, and publish the new one beside the old first")
	}
	joined := meta.FindStatusCondition(cluster.Status.Conditions, v1alpha1.ConditionJoined)
	if joined != nil && joined.Status == metav1.ConditionFalse && meta.IsStatusConditionTrue(cluster.Status.Conditions, v1alpha1.ConditionReady) {
		warn("it could not be joined again: "+joined.Message, fixKubeconfig(cluster))
	}
	return findings
}

func fixKubeconfig(cluster *v1alpha1.Cluster) string {
	return fmt.Sprintf("do as the message says; the operator follows Secret %s, and tries again by itself", cluster.Spec.JoinFrom.Key())
}

func memberCommand(command string, cluster *v1alpha1.Cluster) string {
	return "kubectl fleetauth " + command + " " + cluster.Name + " --cluster-kubeconfig=FILE"
}

func fixSecrets(cluster *v1alpha1.Cluster) string {
	return fmt.Sprintf("put the member's current tokens and CA in the Secrets %s and %s", cluster.Spec.SecretRef.Key(), cluster.Spec.ImpersonatorSecretRef.Key())
}

func clusterFix(cluster *v1alpha1.Cluster, reason string) string {
	// The operator gives only a joined Cluster this condition.
	joined := meta.FindStatusCondition(cluster.Status.Conditions, v1alpha1.ConditionTokensRenewed) != nil
	switch {
	case cluster.Spec.HasAgent() && (reason == v1alpha1.ReasonNoAgent || reason == v1alpha1.ReasonUnreachable):
		return "in the member, read the agent's log: kubectl --kubeconfig=FILE --namespace=" + cluster.Spec.Impersonator().Namespace + " logs deployment/" + v1alpha1.AgentName
	case meta.IsStatusConditionFalse(cluster.Status.Conditions, v1alpha1.ConditionJoined):
		return fixKubeconfig(cluster)
	case reason == v1alpha1.ReasonDuplicateMember:
		return "kubectl delete fcl " + cluster.Name
	case reason == v1alpha1.ReasonUnreachable || reason == v1alpha1.ReasonInvalidAddress:
		return "if the member is up, correct spec.apiEndpoint or spec.proxyURL: kubectl edit fcl " + cluster.Name
	case reason == v1alpha1.ReasonRBACNotEnforced || reason == v1alpha1.ReasonVersionTooOld || reason == v1alpha1.ReasonInvalidAnswer:
		return "fix the member as the message says, and the operator checks it again by itself"
	case reason == v1alpha1.ReasonProgressing:
		return "wait for the writes to finish"
	case reason == v1alpha1.ReasonTooManySubjects:
		return "use FleetBindings, or grant to groups in place of single users; see them all: kubectl fleetauth who-can " + cluster.Name
	case reason == v1alpha1.ReasonWriteFailed || reason == v1alpha1.ReasonWatchFailed:
		return "fix the cause in the member, and the operator retries by itself"
	case joined:
		return memberCommand("join", cluster)
	case reason == v1alpha1.ReasonManagerForbidden:
		return "apply config/member to the member again"
	case reason == v1alpha1.ReasonUntrustedCertificate:
		return fmt.Sprintf("correct spec.tlsServerName, or caBundle in Secret %s", cluster.Spec.SecretRef.Key())
	}
	return fixSecrets(cluster)
}

func checkFleetBindings(ctx context.Context, hub *kube.Server) (findings []Finding) {
	var bindings v1alpha1.FleetBindingList
	if err := hub.List(ctx, &bindings); err != nil {
		return []Finding{unchecked("FleetBindings", err)}
	}
	failing := map[string][]string{}
	for _, binding := range bindings.Items {
		check := "FleetBinding " + binding.Name
		switch ready := kube.CurrentReady(binding.Status.Conditions, binding.Generation); {
		case ready == nil || ready.Reason == v1alpha1.ReasonProgressing:
			findings = append(findings, Finding{check, ResultWarning, "it is not bound everywhere yet", "wait a moment; if it stays so, see whether the operator runs"})
		case ready.Reason == v1alpha1.ReasonExpired:
			// It gives nothing, and stays as a record.
		case ready.Reason == v1alpha1.ReasonNoClustersMatched && binding.Status.SkippedHub != "":
			findings = append(findings, Finding{check, ResultWarning, ready.Message, "set includeHub, or correct the selector: kubectl edit fleetbinding " + binding.Name})
		case ready.Reason == v1alpha1.ReasonNoClustersMatched:
			findings = append(findings, Finding{check, ResultWarning, ready.Message, "label a Cluster, or correct the selector: kubectl edit fleetbinding " + binding.Name})
		case ready.Status != metav1.ConditionTrue:
			failing[ready.Message] = append(failing[ready.Message], binding.Name)
		}
	}
	// One broken member fails every FleetBinding that reaches it, all with the same words.
	for _, message := range slices.Sorted(maps.Keys(failing)) {
		names := failing[message]
		findings = append(findings, failed("FleetBinding "+grant.Abridge(names, ", "), message, "each failure says what to do: kubectl describe fleetbinding "+names[0]))
	}
	if len(findings) == 0 {
		return []Finding{passed("FleetBindings", fmt.Sprintf("%d found, and none has a failure", len(bindings.Items)))}
	}
	return findings
}
