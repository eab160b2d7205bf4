package cli

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
)

// annotationHub holds, on what join makes in a member, the identity of the hub that holds it.
const annotationHub = "fleetauth.io/hub"

// claim is a member's record of who holds it. It is read from the manager's ClusterRoleBinding,
// of which a member has one wherever the accounts are. Hub and cluster are empty unless join made it.
type claim struct {
	hub, cluster, namespace string
}

func (c claim) mark(object client.Object) {
	object.SetLabels(map[string]string{v1alpha1.ManagedBy: v1alpha1.ByJoin, v1alpha1.LabelCluster: c.cluster})
	object.SetAnnotations(map[string]string{annotationHub: c.hub})
}

// standing is how a member and a Cluster name relate to this hub, before a command writes anything.
type standing struct {
	name, hubIdentity string
	// cluster is nil if the hub has none of that name, and secret if that has no manager's Secret.
	cluster *v1alpha1.Cluster
	secret  *corev1.Secret
	others  []v1alpha1.Cluster

	// The rest is empty until the member has been inspected.
	identity string
	claim    claim
	// inUse says that some hub's reconciler has written to the member.
	inUse bool
	// holdsToken says that the Cluster's token is of the member's present manager account.
	holdsToken bool
}

func readStanding(ctx context.Context, hub *server, name string) (s *standing, err error) {
	s = &standing{name: name}
	var clusters v1alpha1.ClusterList
	if err := hub.List(ctx, &clusters); err != nil {
		return nil, onHub("listing Clusters", err)
	}
	if s.hubIdentity, err = hub.identity(ctx); err != nil {
		return nil, onHub("reading the hub's identity", err)
	}
	for _, cluster := range clusters.Items {
		if cluster.Name == name {
			s.cluster = &cluster
		} else {
			s.others = append(s.others, cluster)
		}
	}
	if s.cluster != nil {
		s.secret, err = findSecret(ctx, hub, s.cluster.Spec.SecretRef)
	}
	return s, err
}

func (s *standing) inspect(ctx context.Context, member *server) (err error) {
	if s.identity, err = reach(ctx, member); err != nil {
		return err
	}
	var binding rbacv1.ClusterRoleBinding
	if _, err := member.find(ctx, "", v1alpha1.ManagerName, &binding); err != nil {
		return inMember("reading who holds the member", err)
	}
	s.claim = claim{hub: binding.Annotations[annotationHub], cluster: binding.Labels[v1alpha1.LabelCluster]}
	for _, subject := range binding.Subjects {
		s.claim.namespace = cmp.Or(s.claim.namespace, subject.Namespace)
	}
	if s.inUse, err = member.find(ctx, "", v1alpha1.ImpersonatorName, &rbacv1.ClusterRoleBinding{}); err != nil {
		return inMember("reading who holds the member", err)
	}
	if s.secret == nil {
		return nil
	}
	// Comparing UIDs spares sending the token to a server that may turn out to be another cluster.
	var account corev1.ServiceAccount
	found, err := member.find(ctx, cmp.Or(s.claim.namespace, s.secret.Namespace), v1alpha1.ManagerName, &account)
	if found && claimsOf(s.secret).AccountUID() == account.UID {
		s.holdsToken, s.claim.namespace = true, account.Namespace
	}
	return inMember("reading the manager's account", err)
}

// knownIdentity returns the identity of the member that the name stands for, or "" if none is known.
func (s *standing) knownIdentity() string {
	switch {
	case s.cluster != nil && s.cluster.Status.Identity != "":
		return s.cluster.Status.Identity
	case s.secret != nil:
		return s.secret.Annotations[annotationMember]
	}
	return ""
}

// anotherMember reports whether the name stands for some other member than the one inspected.
func (s *standing) anotherMember() bool {
	return s.knownIdentity() != "" && s.knownIdentity() != s.identity
}

// otherName returns the name of another Cluster of this hub that is the member, or "".
func (s *standing) otherName() string {
	for _, other := range s.others {
		if other.Status.Identity == s.identity || other.Status.Identity == "" && other.Name == s.claim.cluster && s.claim.hub == s.hubIdentity {
			return other.Name
		}
	}
	return ""
}

// heldHere reports whether this hub holds the member under this name. A hub that was restored from
// a backup may have a new identity, but it has the token.
func (s *standing) heldHere() bool {
	return s.otherName() == "" && (s.holdsToken || s.claim.hub == s.hubIdentity && s.claim.cluster == s.name)
}

// heldElsewhere reports whether another hub holds the member.
func (s *standing) heldElsewhere() bool {
	if s.holdsToken {
		return false
	}
	if s.claim.hub == "" {
		return s.inUse && s.knownIdentity() != s.identity && s.otherName() == ""
	}
	return s.claim.hub != s.hubIdentity
}

func (s *standing) otherHub() string {
	if s.claim.hub == "" {
		return "another hub, which took it on without join"
	}
	return fmt.Sprintf("another hub (its kube-system has the UID %s) as %q", s.claim.hub, s.claim.cluster)
}

// renewClaim records a restored hub's new identity before its token goes, which is its only other
// proof, so that it can finish the command after an interruption.
func (s *standing) renewClaim(ctx context.Context, member *server) error {
	if s.claim.hub == "" || s.claim.hub == s.hubIdentity {
		return nil
	}
	return applyAccounts(ctx, member, claim{s.hubIdentity, s.name, s.claim.namespace})
}
