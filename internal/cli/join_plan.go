package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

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
	if j.hub, err = p.hub(); err != nil {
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
	j.chooseAddress(o)
	j.preview, err = j.declare(ctx, client.NewDryRunClient(j.hub))
	return j, err
}

func (j *joinPlan) checkHolder(o *joinOptions) error {
	switch {
	case j.cluster != nil && !j.cluster.DeletionTimestamp.IsZero():
		return fmt.Errorf("the Cluster %q is being deleted; finish that with `kubectl fleetauth unjoin %s`, and then join", j.name, j.name)
	case j.otherName() != "":
		return fmt.Errorf("this member is already the Cluster %q; use that name, or unjoin it first", j.otherName())
	case j.anotherMember() && !j.rebuilt(o):
		return fmt.Errorf("the name %q is taken by another member, at %s; choose another name, or unjoin that one first", j.name, j.cluster.Spec.APIEndpoint)
	case j.heldElsewhere() && !o.takeOver:
		return fmt.Errorf("this member is held by %s; unjoin it there, or give --take-over, which revokes that hub's tokens", j.otherHub())
	}
	return nil
}

// rebuilt reports whether the member has replaced the Cluster's old one at the same address: the
// hub gets an answer there, but not from the cluster that it knew.
func (j *joinPlan) rebuilt(o *joinOptions) bool {
	ready := meta.FindStatusCondition(j.cluster.Status.Conditions, v1alpha1.ConditionReady)
	return j.cluster.Spec.APIEndpoint == cmp.Or(o.endpoint, j.ownEndpoint()) && ready != nil &&
		(ready.Reason == v1alpha1.ReasonTokenRejected || ready.Reason == v1alpha1.ReasonUntrustedCertificate)
}

// evicts reports whether the member has accounts whose tokens someone else may have.
func (j *joinPlan) evicts() bool {
	return j.claim.namespace != "" && (!j.heldHere() || j.claim.namespace != j.secrets.namespace)
}

func (j *joinPlan) chooseSecrets(o *joinOptions) (err error) {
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
	if o.caFile != "" {
		c.ownAuthority = true
		c.authority, err = readAuthority(o.caFile)
	} else if !c.ownAuthority || o.changed("ca-file") {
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

// ownEndpoint is the member's address in the kubeconfig, where the scheme may be left out.
func (j *joinPlan) ownEndpoint() string {
	endpoint, _, err := rest.DefaultServerUrlFor(j.admin.config)
	if err != nil {
		return j.admin.config.Host
	}
	return endpoint.String()
}

// chooseAddress does not copy the kubeconfig's proxy, which is the user's way in and not the hub's.
func (j *joinPlan) chooseAddress(o *joinOptions) {
	j.spec = v1alpha1.ClusterSpec{APIEndpoint: j.ownEndpoint(), SecretRef: j.secrets.managerRef(), ImpersonatorSecretRef: j.secrets.impersonatorRef()}
	if j.cluster != nil {
		j.spec = j.cluster.Spec
	} else if o.endpoint == "" {
		j.spec.TLSServerName = j.admin.config.ServerName
	}
	if o.changed("endpoint") {
		j.spec.APIEndpoint = cmp.Or(o.endpoint, j.ownEndpoint())
	}
	if o.changed("tls-server-name") {
		j.spec.TLSServerName = o.serverName
	}
	if o.changed("proxy-url") {
		j.spec.ProxyURL = o.proxyURL
	}
}
