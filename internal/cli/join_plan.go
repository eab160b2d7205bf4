package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/rest"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
)

// joinPlan is a join that has passed every check, and has written nothing.
type joinPlan struct {
	*standing
	hub, admin *server
	secrets    credentials
	spec       v1alpha1.ClusterSpec
	labels     map[string]string
	// preview is the Cluster as the hub would store it.
	preview *v1alpha1.Cluster
}

func (o *joinOptions) validate() error {
	if len(validation.IsDNS1123Label(o.namespace)) > 0 {
		return usagef("--cluster-namespace=%q cannot name a namespace: write at most 63 lower-case letters, digits and '-'", o.namespace)
	}
	if o.lifetime < minTokenLifetime {
		return usagef("--token-lifetime must be at least %s, the least that Kubernetes issues", minTokenLifetime)
	}
	if o.endpoint != "" && !strings.HasPrefix(o.endpoint, "https://") {
		return usagef("--endpoint must be an https URL, such as https://member.example.com:6443")
	}
	if strings.Contains(o.endpoint+o.proxyURL, "@") {
		return usagef("--endpoint and --proxy-url cannot hold a user or a password, which all who read the Cluster would see")
	}
	if problems := metavalidation.ValidateLabels(o.labels, field.NewPath("--labels")); len(problems) > 0 {
		return usagef("%w", problems.ToAggregate())
	}
	return nil
}

func (p *plugin) planJoin(ctx context.Context, name string, o *joinOptions) (j *joinPlan, err error) {
	if err := o.validate(); err != nil {
		return nil, err
	}
	j = &joinPlan{labels: o.labels}
	if j.admin, err = p.openMember(&o.memberFlags); err != nil {
		return nil, err
	}
	if j.hub, err = p.verifiedHub(); err != nil {
		return nil, err
	}
	if j.standing, err = readStanding(ctx, j.hub, name); err != nil {
		return nil, err
	}
	if err := j.inspect(ctx, j.admin); err != nil {
		return nil, err
	}
	if err := j.checkHolder(o); err != nil {
		return nil, err
	}
	if err := j.chooseSecrets(o); err != nil {
		return nil, err
	}
	if _, err := j.secrets.checkFree(ctx, j.hub); err != nil {
		return nil, err
	}
	if err := j.checkAccounts(ctx, o); err != nil {
		return nil, err
	}
	j.chooseAddress(o)
	j.secrets.sameEndpoint = j.spec.APIEndpoint == j.admin.endpoint()
	if err := checkSupport(ctx, j.admin, j.secrets.sameEndpoint); err != nil {
		return nil, err
	}
	if err := j.chooseAuthority(o); err != nil {
		return nil, err
	}
	if j.preview, err = j.declare(ctx, j.hub.dry()); err != nil {
		return nil, err
	}
	if j.evicts() {
		if err := rehearseRevoking(ctx, j.admin, j.claim.namespace, isNamespaced); err != nil {
			return nil, err
		}
	}
	return j, j.secrets.rehearse(ctx, j.hub, j.admin, j.hubIdentity)
}

func (j *joinPlan) checkHolder(o *joinOptions) error {
	switch {
	case j.cluster != nil && !j.cluster.DeletionTimestamp.IsZero():
		return fmt.Errorf("the Cluster %q is being deleted; finish that with `kubectl fleetauth unjoin %s`, and then join", j.name, j.name)
	case j.otherName() != "":
		return fmt.Errorf("this member is already the Cluster %q; use that name, or unjoin it first", j.otherName())
	case j.anotherMember() && !j.rebuilt(o):
		return fmt.Errorf("the name %q is taken by another member, at %s; choose another name, or unjoin that one first", j.name, j.cluster.Spec.APIEndpoint)
	case j.anotherMember() && j.cluster.Spec.APIEndpoint != j.admin.endpoint() && !o.takeOver:
		return fmt.Errorf("the name %q is taken by another member, and nothing shows that the kubeconfig leads to the cluster that is now at %s; "+
			"if it does, give --take-over", j.name, j.cluster.Spec.APIEndpoint)
	case j.heldElsewhere() && j.claim.namespace == "":
		return fmt.Errorf("this member is held by %s, and has no ClusterRoleBinding %s by which to find and revoke that hub's account; "+
			"unjoin it there, or delete that account and the ClusterRoleBinding %s in the member", j.otherHub(), v1alpha1.ManagerName, v1alpha1.ImpersonatorName)
	case j.heldElsewhere() && !o.takeOver:
		return fmt.Errorf("this member is held by %s; unjoin it there, or give --take-over, which revokes that hub's tokens", j.otherHub())
	}
	return nil
}

// checkAccounts refuses a manager's account that is somebody else's, though no claim says so.
func (j *joinPlan) checkAccounts(ctx context.Context, o *joinOptions) error {
	if j.heldHere() {
		return nil
	}
	var bindings rbacv1.ClusterRoleBindingList
	if err := j.admin.List(ctx, &bindings); err != nil {
		return inMember("reading who holds the member", err)
	}
	for _, binding := range bindings.Items {
		for _, subject := range binding.Subjects {
			// Kustomize may have given the name a prefix or a suffix.
			manager := subject.Kind == rbacv1.ServiceAccountKind && strings.Contains(subject.Name, v1alpha1.ManagerName)
			revoked := subject.Name == v1alpha1.ManagerName && subject.Namespace == j.claim.namespace
			if manager && !revoked && binding.Name != v1alpha1.ManagerName {
				return fmt.Errorf("the member's ClusterRoleBinding %q gives rights to the manager's account %s/%s, which --take-over would not revoke; "+
					"unjoin the member from the hub that has its token, and delete that binding", binding.Name, subject.Namespace, subject.Name)
			}
		}
	}
	if j.claim.namespace == "" {
		if found, err := j.admin.find(ctx, j.secrets.namespace, v1alpha1.ManagerName, &corev1.ServiceAccount{}); err != nil {
			return inMember("reading the manager's account", err)
		} else if found {
			j.claim.namespace = j.secrets.namespace
		}
	}
	if j.unclaimed() && !o.takeOver {
		return fmt.Errorf("join did not make the accounts in namespace %s of the member, and their tokens may be in use elsewhere; "+
			"give --take-over, which revokes them", j.claim.namespace)
	}
	return nil
}

// unclaimed reports whether the member has accounts that join did not make, and whose token the Cluster lacks.
func (j *joinPlan) unclaimed() bool {
	return j.claim.hub == "" && j.claim.namespace != "" && !j.holdsToken
}

// rebuilt reports whether the member has replaced the Cluster's old one at the same address: the
// hub gets an answer there, but not from the cluster that it knew.
func (j *joinPlan) rebuilt(o *joinOptions) bool {
	ready := meta.FindStatusCondition(j.cluster.Status.Conditions, v1alpha1.ConditionReady)
	return j.cluster.Spec.APIEndpoint == cmp.Or(o.endpoint, j.admin.endpoint()) && ready != nil &&
		(ready.Reason == v1alpha1.ReasonTokenRejected || ready.Reason == v1alpha1.ReasonUntrustedCertificate)
}

// evicts reports whether the member has accounts whose tokens someone else may have.
func (j *joinPlan) evicts() bool {
	return j.claim.namespace != "" && (!j.heldHere() || j.claim.namespace != j.secrets.namespace)
}

func (j *joinPlan) chooseSecrets(o *joinOptions) error {
	c := &j.secrets
	*c = credentials{cluster: j.name, namespace: o.namespace, identity: j.identity}
	if j.cluster != nil {
		c.namespace = j.cluster.Spec.SecretRef.Namespace
		if !c.serve(j.cluster) {
			return errDeclared(j.name)
		}
		if o.changed("cluster-namespace") && o.namespace != c.namespace {
			return fmt.Errorf("the Cluster %q is joined in the namespace %s; leave --cluster-namespace out, or unjoin it first", j.name, c.namespace)
		}
	}
	if c.keep(j.secret); o.changed("token-lifetime") {
		c.lifetime = o.lifetime
	}
	return nil
}

// chooseAuthority keeps a stored CA where the hub uses another address than the kubeconfig, whose CA
// need not hold there.
func (j *joinPlan) chooseAuthority(o *joinOptions) (err error) {
	c := &j.secrets
	keep := c.ownAuthority || j.secret != nil && j.spec.APIEndpoint != j.admin.endpoint()
	if o.caFile != "" {
		c.ownAuthority = true
		c.authority, err = readAuthority(o.caFile)
	} else if !keep || o.changed("ca-file") {
		c.ownAuthority = false
		c.authority, err = authorityOf(j.admin.config)
	}
	return err
}

// authorityOf returns nothing for a kubeconfig that relies on the system's roots.
func authorityOf(config *rest.Config) ([]byte, error) {
	config = rest.CopyConfig(config)
	if err := rest.LoadTLSFiles(config); err != nil || len(config.CAData) == 0 {
		return nil, err
	}
	return certificatesIn(config.CAData, "the member's kubeconfig")
}

// chooseAddress does not copy the kubeconfig's proxy, which is the user's way in and not the hub's.
func (j *joinPlan) chooseAddress(o *joinOptions) {
	j.spec = v1alpha1.ClusterSpec{APIEndpoint: j.admin.endpoint(), SecretRef: j.secrets.managerRef(), ImpersonatorSecretRef: j.secrets.impersonatorRef()}
	if j.cluster != nil {
		j.spec = j.cluster.Spec
	} else if o.endpoint == "" {
		j.spec.TLSServerName = j.admin.config.ServerName
	}
	if o.changed("endpoint") {
		j.spec.APIEndpoint = cmp.Or(o.endpoint, j.admin.endpoint())
	}
	if o.changed("tls-server-name") {
		j.spec.TLSServerName = o.serverName
	}
	if o.changed("proxy-url") {
		j.spec.ProxyURL = o.proxyURL
	}
}
