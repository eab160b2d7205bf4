package access

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	rbacvalidation "k8s.io/component-helpers/auth/rbac/validation"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/grant"
	"github.com/fleetauth/fleetauth/internal/kube"
)

// parallelMembers is how many members are asked at once.
const parallelMembers = 32

// Review is the answer of report, and of who-can for a verb and a resource.
type Review struct {
	Hub      string          `json:"hub"`
	Time     time.Time       `json:"time"`
	Clusters []ClusterReview `json:"clusters"`
}

// ClusterReview is one member's part of a Review.
type ClusterReview struct {
	Cluster string `json:"cluster"`
	// Unknown says why the member could not be asked. A report then lists the hub's grants, with no roles.
	Unknown string `json:"unknown,omitempty"`
	// Warning says that the question may be misspelt.
	Warning string   `json:"warning,omitempty"`
	Rights  []Right  `json:"rights"`
	Locked  []Locked `json:"locked"`
}

// Right is one role that one subject has in a member.
type Right struct {
	Kind   string       `json:"kind"`
	Name   string       `json:"name"`
	Origin grant.Origin `json:"origin"`
	// Grant is the hub's object, as Kind/name. A foreign binding has none.
	Grant   string `json:"grant,omitempty"`
	Request string `json:"request,omitempty"`
	// Verbs are those on clusters/proxy, if an RBAC grant gives only some.
	Verbs []string `json:"verbs,omitempty"`
	// Binding and Role are the member's objects. A subject that may enter, but has no role, has neither.
	Binding string `json:"binding,omitempty"`
	Role    string `json:"role,omitempty"`
	// MembersOwn says that the binding is not one that the operator wrote for the grant.
	MembersOwn bool `json:"membersOwn,omitempty"`
	// Namespace is empty for the whole member.
	Namespace string `json:"namespace,omitempty"`
	// ResourceNames are set if the role allows what was asked on these objects only.
	ResourceNames []string `json:"resourceNames,omitempty"`
	// Admin says that the role can hand out rights, or act as any user or group.
	Admin     bool         `json:"admin,omitempty"`
	ExpiresAt *metav1.Time `json:"expiresAt,omitempty"`
	// Lock names a Lock that keeps the subject from using the right now.
	Lock string `json:"lock,omitempty"`
}

// Unknown lists the members that could not be asked.
func (r *Review) Unknown() (clusters []string) {
	for _, cluster := range r.Clusters {
		if cluster.Unknown != "" {
			clusters = append(clusters, cluster.Cluster)
		}
	}
	return clusters
}

// Reviewer reads members' RBAC through the gateway, as the caller.
type Reviewer struct {
	Hub *kube.Server
	// Question narrows the review to those who can do one thing. With nil it lists every right.
	Question *Question
	// Progress hears of each member, one at a time.
	Progress func(line string)
}

// Review asks the members in parallel. One that fails is in the result, as unknown.
func (r Reviewer) Review(ctx context.Context, clusters []v1alpha1.Cluster) (*Review, error) {
	table, err := readGrants(ctx, r.Hub)
	if err != nil {
		return nil, err
	}
	review := &Review{Hub: r.Hub.Endpoint(), Time: time.Now().UTC().Truncate(time.Second), Clusters: make([]ClusterReview, len(clusters))}
	var asking errgroup.Group
	var printing sync.Mutex
	asking.SetLimit(parallelMembers)
	done := 0
	for i := range clusters {
		asking.Go(func() error {
			part, remark := r.reviewOne(ctx, table, &clusters[i])
			review.Clusters[i] = part
			printing.Lock()
			defer printing.Unlock()
			done++
			r.Progress(fmt.Sprintf("[%d/%d] %s: %s", done, len(clusters), part.Cluster, remark))
			return ctx.Err()
		})
	}
	return review, asking.Wait()
}

func (r Reviewer) reviewOne(ctx context.Context, table *grant.Table, cluster *v1alpha1.Cluster) (part ClusterReview, remark string) {
	now := time.Now()
	grants := table.GrantsOn(grant.ClusterOf(cluster), now)
	part, remark = ClusterReview{Cluster: cluster.Name, Rights: []Right{}, Locked: lockedOut(table, cluster.Name, now)}, "read"
	objects, asked, err := r.ask(ctx, cluster.Name)
	if err != nil {
		part.Unknown, remark, objects = fmt.Sprintf("%.1000s", err), "unknown", nil
	} else if asked != nil && asked.doubt != "" {
		part.Warning = asked.doubt + "; check the spelling"
		remark = "read, but " + part.Warning
	}
	add := func(h grant.Holding, names []string) {
		right := rightOf(h)
		if right.ResourceNames = names; h.Origin != grant.FromMember {
			right.Lock = lockOf(table, cluster.Name, h.Subject, now)
		}
		part.Rights = append(part.Rights, right)
	}
	hasRole := map[grant.Entry]bool{}
	for _, h := range grants.Holdings(objects) {
		if asked != nil {
			if names, allowed := asked.allowedBy(h); allowed {
				add(h, names)
			}
		} else if !isDefault(h) {
			add(h, nil)
			hasRole[h.Entry] = true
		}
	}
	for _, entry := range grants.Entries {
		if r.Question == nil && entry.Ignored == "" && !hasRole[entry] {
			add(grant.Holding{Entry: entry, Origin: grant.FromHub}, nil)
		}
	}
	slices.SortStableFunc(part.Rights, func(a, b Right) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Grant, b.Grant))
	})
	return part, remark
}

func (r Reviewer) ask(ctx context.Context, cluster string) (objects []grant.APIObject, asked *action, _ error) {
	member, err := r.Hub.Through(cluster)
	if err != nil {
		return nil, nil, err
	}
	for _, kind := range grant.Kinds {
		list, err := member.Clientset.RbacV1().RESTClient().Get().Resource(kind.Resource()).Do(ctx).Get()
		if err == nil {
			err = meta.EachListItem(list, func(item runtime.Object) error {
				object, named := item.(grant.APIObject)
				if !named {
					return fmt.Errorf("the answer holds a %T", item)
				}
				objects = append(objects, object)
				return nil
			})
		}
		if err != nil {
			return nil, nil, fmt.Errorf("listing its %s: %w", kind.Resource(), err)
		}
	}
	if r.Question != nil {
		asked, err = r.Question.resolve(member)
	}
	return objects, asked, err
}

// isDefault finds what Kubernetes gives everyone who logs in: discovery, and questions about oneself.
func isDefault(h grant.Holding) bool {
	return h.Everyone && slices.Contains([]string{"system:basic-user", "system:discovery", "system:public-info-viewer"}, h.Role.Name) &&
		!slices.ContainsFunc(h.Rules, func(rule rbacv1.PolicyRule) bool {
			return slices.ContainsFunc(rule.Resources, func(resource string) bool { return !strings.HasPrefix(resource, "selfsubject") })
		})
}

var adminRights = []rbacv1.PolicyRule{
	{Verbs: []string{"create"}, APIGroups: []string{rbacv1.GroupName}, Resources: []string{"rolebindings"}},
	{Verbs: []string{"create"}, APIGroups: []string{rbacv1.GroupName}, Resources: []string{"clusterrolebindings"}},
	{Verbs: []string{"escalate"}, APIGroups: []string{rbacv1.GroupName}, Resources: []string{"clusterroles"}},
	{Verbs: []string{"impersonate"}, APIGroups: []string{""}, Resources: []string{"users"}},
	{Verbs: []string{"impersonate"}, APIGroups: []string{""}, Resources: []string{"groups"}},
}

func isAdmin(rules []rbacv1.PolicyRule) bool {
	return slices.ContainsFunc(adminRights, func(right rbacv1.PolicyRule) bool { return covers(rules, right) })
}

func covers(rules []rbacv1.PolicyRule, right rbacv1.PolicyRule) bool {
	covered, _ := rbacvalidation.Covers(rules, []rbacv1.PolicyRule{right})
	return covered
}

func rightOf(h grant.Holding) Right {
	given := h.Describe()
	right := Right{
		Kind: given.Kind, Name: given.Name, Origin: h.Origin, Grant: given.Binding, Request: given.Request, ExpiresAt: given.ExpiresAt,
		Namespace: h.Via.Namespace, Admin: isAdmin(h.Rules),
	}
	if h.Verbs != grant.AllVerbs {
		right.Verbs = given.Verbs
	}
	if h.Via.Name != "" {
		right.MembersOwn = !h.Ours
		right.Binding, right.Role = h.Via.Kind.String()+"/"+h.Via.Name, strings.TrimPrefix(h.Role.Kind.String()+"/"+h.Role.Name, "ClusterRole/")
	}
	return right
}
