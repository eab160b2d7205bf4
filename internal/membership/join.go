package membership

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/kube"
	"github.com/fleetauth/fleetauth/internal/member"
)

// tokenCacheTime is how long a member goes on accepting the token of a deleted account.
const tokenCacheTime = 10 * time.Second

// JoinOptions are a join's settings. One that is nil keeps what an earlier join stored, or has its
// default. An empty Endpoint or Authority stands for the one in the admin's kubeconfig.
type JoinOptions struct {
	Namespace, Endpoint, ServerName, ProxyURL *string
	Authority                                 *[]byte
	TokenLifetime                             *time.Duration
	// Labels are added to the Cluster's.
	Labels map[string]string
	// TakeOver revokes the tokens of whoever has the member.
	TakeOver bool
}

// Join is a planned join.
type Join struct {
	Plan
	// Cluster is the object as the hub would store it.
	Cluster *v1alpha1.Cluster
	secrets secrets
}

// PlanJoin makes every check, and a dry run of every step.
func PlanJoin(ctx context.Context, r Request, options JoinOptions) (*Join, error) {
	namespace := ptr.Deref(options.Namespace, v1alpha1.DefaultJoinNamespace)
	o, err := readHub(ctx, r)
	if err == nil {
		err = o.inspect(ctx, r, namespace)
	}
	if err == nil {
		err = o.checkJoin(r, options)
	}
	if err != nil {
		return nil, err
	}
	j := &Join{Plan: Plan{Request: r}}
	if j.secrets, err = secretsFor(r.Name, namespace, o); err != nil {
		return nil, err
	} else if options.Namespace != nil && namespace != j.secrets.namespace {
		return nil, refuse(NamespaceFixed, "the Cluster %q is joined in the namespace %s", r.Name, j.secrets.namespace)
	}
	spec := j.chooseSpec(o, options)
	if _, err = j.secrets.read(ctx, r.Hub); err == nil {
		err = j.chooseAuthority(o, options)
	}
	if err == nil {
		err = o.checkManagers(ctx, r, options)
	}
	if err == nil {
		err = checkSupport(ctx, r.Member, j.secrets.sameEndpoint)
	}
	if err != nil {
		return nil, err
	}
	j.addRevocation(o)
	j.addAccounts(record{o.hubIdentity, r.Name, j.secrets.namespace})
	j.addTokens(j.secrets)
	j.addCluster(spec, options.Labels)
	return j, j.dryRun(ctx)
}

// Run joins the member, and returns its Cluster once the operator works with the new tokens.
func (j *Join) Run(ctx context.Context) (*v1alpha1.Cluster, error) {
	if err := j.run(ctx); err != nil {
		return nil, err
	}
	return j.awaitCluster(ctx, j.secrets)
}

func (o *Ownership) checkJoin(r Request, options JoinOptions) error {
	switch {
	case o.Cluster != nil && !o.Cluster.DeletionTimestamp.IsZero():
		return refuse(NoWayOut, "the Cluster %q is being deleted; unjoin it to finish that, and then join", r.Name)
	case o.Owner == OtherCluster:
		return refuse(NoWayOut, "this member is already the Cluster %q; use that name, or unjoin it first", o.OwnerName)
	case o.nameTaken && !rebuilt(o.Cluster, cmp.Or(ptr.Deref(options.Endpoint, ""), r.Member.Endpoint())):
		return refuse(NoWayOut, "the name %q is taken by another member, at %s; choose another name, or unjoin that one first", r.Name, o.Cluster.Spec.APIEndpoint)
	case o.nameTaken && o.Cluster.Spec.APIEndpoint != r.Member.Endpoint() && !options.TakeOver:
		return refuse(NeedsTakeOver, "the name %q is taken by another member, and nothing shows that the kubeconfig leads to the cluster that is now at %s",
			r.Name, o.Cluster.Spec.APIEndpoint)
	case o.Owner == OtherHub && o.record.namespace == "":
		return refuse(NoWayOut, "this member is held by %s, and has no ClusterRoleBinding %s by which to find and revoke that hub's account; "+
			"unjoin it there, or delete that account and the ClusterRoleBinding %s in the member", o.OtherHub(), v1alpha1.ManagerName, v1alpha1.ImpersonatorName)
	case o.Owner == OtherHub && !options.TakeOver:
		return refuse(NeedsTakeOver, "this member is held by %s; unjoin it there", o.OtherHub())
	}
	return nil
}

// rebuilt reports whether a member has replaced a Cluster's old one at the same address: the hub
// gets an answer there, but not from the cluster that it knew.
func rebuilt(cluster *v1alpha1.Cluster, endpoint string) bool {
	ready := meta.FindStatusCondition(cluster.Status.Conditions, v1alpha1.ConditionReady)
	return cluster.Spec.APIEndpoint == endpoint && ready != nil && (ready.Reason == v1alpha1.ReasonTokenRejected || ready.Reason == v1alpha1.ReasonUntrustedCertificate)
}

// checkManagers refuses a manager's account that is somebody else's, though no record says so.
func (o *Ownership) checkManagers(ctx context.Context, r Request, options JoinOptions) error {
	if o.Owner == ThisCluster {
		return nil
	}
	var bindings rbacv1.ClusterRoleBindingList
	if err := r.Member.List(ctx, &bindings); err != nil {
		return kube.InMember("reading who owns the member", err)
	}
	for _, binding := range bindings.Items {
		for _, subject := range binding.Subjects {
			// Kustomize may have given the name a prefix or a suffix.
			manager := subject.Kind == rbacv1.ServiceAccountKind && strings.Contains(subject.Name, v1alpha1.ManagerName)
			revoked := subject.Name == v1alpha1.ManagerName && subject.Namespace == o.record.namespace
			if manager && !revoked && binding.Name != v1alpha1.ManagerName {
				return refuse(NoWayOut, "the member's ClusterRoleBinding %q gives rights to the manager's account %s/%s, which a take-over would not revoke; "+
					"unjoin the member from the hub that has its token, and delete that binding", binding.Name, subject.Namespace, subject.Name)
			}
		}
	}
	if o.Owner == Unknown && !options.TakeOver {
		return refuse(NeedsTakeOver, "join did not make the accounts in namespace %s of the member, and their tokens may be in use elsewhere", o.accounts)
	}
	return nil
}

// chooseSpec does not copy the kubeconfig's proxy, which is the admin's way in and not the hub's.
func (j *Join) chooseSpec(o *Ownership, options JoinOptions) v1alpha1.ClusterSpec {
	own, refs := j.Member.Endpoint(), j.secrets.refs()
	spec := v1alpha1.ClusterSpec{APIEndpoint: own, SecretRef: refs[0], ImpersonatorSecretRef: refs[1]}
	if o.Cluster != nil {
		spec = o.Cluster.Spec
	} else if ptr.Deref(options.Endpoint, "") == "" {
		spec.TLSServerName = j.Member.Config.ServerName
	}
	spec.APIEndpoint = cmp.Or(ptr.Deref(options.Endpoint, spec.APIEndpoint), own)
	spec.TLSServerName, spec.ProxyURL = ptr.Deref(options.ServerName, spec.TLSServerName), ptr.Deref(options.ProxyURL, spec.ProxyURL)
	j.secrets.sameEndpoint, j.secrets.lifetime = spec.APIEndpoint == own, ptr.Deref(options.TokenLifetime, j.secrets.lifetime)
	return spec
}

// chooseAuthority keeps a stored CA where the hub uses another address than the kubeconfig, whose CA
// need not hold there. A kubeconfig that relies on the system's roots gives none.
func (j *Join) chooseAuthority(o *Ownership, options JoinOptions) (err error) {
	s := &j.secrets
	if options.Authority == nil && (s.ownAuthority || o.secret != nil && !s.sameEndpoint) {
		return nil
	}
	if s.authority = ptr.Deref(options.Authority, nil); len(s.authority) > 0 {
		s.ownAuthority = true
		return nil
	}
	config := rest.CopyConfig(j.Member.Config)
	if s.ownAuthority, err = false, rest.LoadTLSFiles(config); err == nil && len(config.CAData) > 0 {
		s.authority, err = Certificates(config.CAData, "the member's kubeconfig")
	}
	return err
}

// Certificates returns only the certificates of a PEM text, so that a key beside them never reaches the hub.
func Certificates(raw []byte, source string) ([]byte, error) {
	certificates, err := certutil.ParseCertsPEM([]byte(member.Text(raw)))
	if err != nil {
		return nil, fmt.Errorf("%s holds no usable CA (%w); it must be PEM, with a line -----BEGIN CERTIFICATE-----", source, err)
	}
	return certutil.EncodeCertificates(certificates...)
}

// addRevocation revokes tokens that someone else may have. It comes before the new record, or a join
// that was interrupted between the two would never revoke them.
func (j *Join) addRevocation(o *Ownership) {
	if o.accounts == "" || o.Owner == ThisCluster && o.accounts == j.secrets.namespace {
		return
	}
	j.add(false, revoke, "the tokens of the accounts in namespace "+o.accounts, func(ctx context.Context, on servers) error {
		err := revokeAccounts(ctx, on, o.accounts, func(object client.Object) bool { return object.GetNamespace() != "" })
		if err != nil || on.dry || o.Owner != OtherHub && o.Owner != Unknown {
			return err
		}
		// Until then the other hub would undo this one's writes, and could mint tokens of the new accounts.
		j.Progress(fmt.Sprintf("Waiting %s for the member to forget the other hub's tokens", tokenCacheTime))
		select {
		case <-time.After(tokenCacheTime):
		case <-ctx.Done():
		}
		return ctx.Err()
	})
}

// addCluster writes the Cluster, and keeps what others have set on it.
func (j *Join) addCluster(spec v1alpha1.ClusterSpec, labels map[string]string) {
	j.add(true, write, fmt.Sprintf("Cluster %s (at %s)", j.Name, spec.APIEndpoint), func(ctx context.Context, on servers) error {
		return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
			j.Cluster = &v1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: j.Name}}
			_, err := controllerutil.CreateOrPatch(ctx, on.hub, j.Cluster, func() error {
				spec.Suspend, spec.DeletionPolicy = j.Cluster.Spec.Suspend, j.Cluster.Spec.DeletionPolicy
				j.Cluster.Spec = spec
				for key, value := range labels {
					metav1.SetMetaDataLabel(&j.Cluster.ObjectMeta, key, value)
				}
				return nil
			})
			return err
		})
	})
}
