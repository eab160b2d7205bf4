package access

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/grant"
	"github.com/fleetauth/fleetauth/internal/kube"
)

// defaultTerm is what a request asks for if it names no duration, unless the policy allows less.
const defaultTerm = time.Hour

// Desk is one person's view of access on request. The hub's admission decides each step.
type Desk struct {
	hub *kube.Server
	// Caller is the person, as the hub knows them.
	Caller   grant.UserInfo
	policies []v1alpha1.AccessPolicy
}

// OpenDesk reads the caller's name and the policies. Someone whom no policy names may read none.
func OpenDesk(ctx context.Context, hub *kube.Server) (*Desk, error) {
	caller, err := hub.WhoAmI(ctx)
	if err != nil {
		return nil, kube.OnHub("asking the hub who you are", err)
	}
	var policies v1alpha1.AccessPolicyList
	if err := hub.List(ctx, &policies); err != nil && !apierrors.IsForbidden(err) {
		return nil, kube.OnHub("listing the AccessPolicies", err)
	}
	return &Desk{hub, caller, policies.Items}, nil
}

// Policies returns those that name the caller as a requester.
func (d *Desk) Policies() []v1alpha1.AccessPolicy {
	return slices.DeleteFunc(append([]v1alpha1.AccessPolicy{}, d.policies...), func(policy v1alpha1.AccessPolicy) bool { return !d.Caller.Among(policy.Spec.Requesters) })
}

// Ask fills in what a spec leaves out, and creates the request. It also returns the policy.
func (d *Desk) Ask(ctx context.Context, spec v1alpha1.AccessRequestSpec) (*v1alpha1.AccessRequest, *v1alpha1.AccessPolicy, error) {
	policies := d.Policies()
	at := slices.IndexFunc(policies, func(policy v1alpha1.AccessPolicy) bool { return policy.Name == spec.Policy })
	if at < 0 {
		return nil, nil, fmt.Errorf("no AccessPolicy %s names you as a requester; see those that do with `kubectl fleetauth request`", spec.Policy)
	}
	policy := &policies[at]
	switch clusters := policy.Status.Clusters; {
	case spec.Cluster != "":
	case len(clusters) == 1:
		spec.Cluster = clusters[0]
	default:
		return nil, nil, fmt.Errorf("say which cluster, with --cluster; the AccessPolicy covers %d: %s", len(clusters), grant.Abridge(clusters, ", "))
	}
	if spec.Duration == "" {
		spec.Duration = v1alpha1.DurationOf(min(defaultTerm, policy.Spec.MaxDuration.Value()))
	}
	spec.Requester, spec.PolicyGeneration = d.Caller.User, policy.Generation
	// The hub adds five characters.
	prefix := strings.TrimRight(fmt.Sprintf("%.49s", policy.Name), ".-") + "-"
	request := &v1alpha1.AccessRequest{ObjectMeta: metav1.ObjectMeta{GenerateName: prefix}, Spec: spec}
	return request, policy, plainly("making the request", d.hub.Create(ctx, request))
}

// plainly keeps, of an admission policy's refusal, only the sentence that says what is wrong.
func plainly(doing string, err error) error {
	if apierrors.IsForbidden(err) {
		if _, why, found := strings.Cut(err.Error(), " denied request: "); found {
			return errors.New("the hub refuses: " + why)
		}
	}
	return kube.OnHub(doing, err)
}

// Requests returns the caller's own, and those that the caller can answer now, oldest first.
func (d *Desk) Requests(ctx context.Context) ([]v1alpha1.AccessRequest, error) {
	var requests v1alpha1.AccessRequestList
	if err := d.hub.List(ctx, &requests); err != nil && !apierrors.IsForbidden(err) {
		return nil, kube.OnHub("listing the AccessRequests", err)
	}
	mine := slices.DeleteFunc(append([]v1alpha1.AccessRequest{}, requests.Items...), func(request v1alpha1.AccessRequest) bool {
		return request.Spec.Requester != d.Caller.User && (request.Status.Phase.Final() || !slices.ContainsFunc(d.policies, func(policy v1alpha1.AccessPolicy) bool {
			return policy.Name == request.Spec.Policy && d.Caller.Among(policy.Spec.Approvers)
		}))
	})
	slices.SortStableFunc(mine, func(a, b v1alpha1.AccessRequest) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	return mine, nil
}

// Approved reports whether the caller has approved a request.
func (d *Desk) Approved(request *v1alpha1.AccessRequest) bool {
	return slices.ContainsFunc(request.Spec.Approvals, func(a v1alpha1.Approval) bool { return a.Approver == d.Caller.User })
}

// Get reads a request.
func (d *Desk) Get(ctx context.Context, name string) (*v1alpha1.AccessRequest, error) {
	request := &v1alpha1.AccessRequest{}
	found, err := d.hub.Find(ctx, "", name, request)
	if err == nil && !found {
		return nil, fmt.Errorf("the hub has no AccessRequest %q; see `kubectl fleetauth requests`", name)
	}
	request.TypeMeta = v1alpha1.TypeOf("AccessRequest")
	return request, kube.OnHub("reading the request", err)
}

// Answer adds to the spec of the very request that the caller has read, and not of a later one of its name.
func (d *Desk) Answer(ctx context.Context, read *v1alpha1.AccessRequest, add func(*v1alpha1.AccessRequestSpec), options ...client.UpdateOption) error {
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		request, err := d.Get(ctx, read.Name)
		switch {
		case err != nil:
			return err
		case request.Status.Phase.Final():
			return fmt.Errorf("the request has ended, and is %s: %s", request.Status.Phase, request.Status.Message)
		}
		request.UID = read.UID
		add(&request.Spec)
		return plainly("answering the request", d.hub.Update(ctx, request, options...))
	})
}

// Await polls a request until state returns "", and returns it as it was then.
func (d *Desk) Await(ctx context.Context, name string, waiter kube.Waiter, state func(*v1alpha1.AccessRequest) (string, error)) (request *v1alpha1.AccessRequest, err error) {
	err = waiter.Await(ctx, "AccessRequest "+name, func() (string, error) {
		if request, err = d.Get(ctx, name); err != nil {
			return "", err
		}
		return state(request)
	})
	return request, err
}

// Seen is for Await: it waits for the operator's first look.
func Seen(request *v1alpha1.AccessRequest) (string, error) {
	if request.Status.Phase == "" {
		return "the operator has not seen it yet", nil
	}
	return "", nil
}

// Settled returns a function for Await that waits until a request has ended, or its roles are bound.
func Settled() func(*v1alpha1.AccessRequest) (string, error) {
	fineAt := time.Now()
	return func(request *v1alpha1.AccessRequest) (string, error) {
		status := &request.Status
		switch ready := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady); {
		case status.Phase == "" || status.Phase.Final():
			return Seen(request)
		case status.Phase == v1alpha1.PhasePending:
			fineAt = time.Now()
			return status.Message, nil
		case ready == nil || ready.Reason == v1alpha1.ReasonProgressing:
			fineAt = time.Now()
			return "its roles are not bound yet", nil
		case ready.Status == metav1.ConditionTrue:
			return "", nil
		case time.Since(fineAt) > failureThreshold:
			return "", errors.New("the request is Active, but not bound in full: " + ready.Message)
		default:
			return ready.Message, nil
		}
	}
}
