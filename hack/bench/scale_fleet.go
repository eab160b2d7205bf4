package main

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	rbacv1client "k8s.io/client-go/kubernetes/typed/rbac/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/testfleet"
)

const (
	maxMembers       = 1000
	unrelatedSecrets = 10_000
)

// scaleFleet is a real hub with simulated members.
type scaleFleet struct {
	*testfleet.Fleet
	operator *testfleet.Operator
	defaults map[string]client.ObjectList
	members  []*simulated
	bindings int
	// bare holds the bare loop's client for each member.
	bare []rbacv1client.ClusterRoleInterface

	awaited atomic.Pointer[arrival]
}

// arrival waits for a user to come into, or go from, the role in some members.
type arrival struct {
	user    string
	present bool
	mu      sync.Mutex
	left    sets.Set[*simulated]
	done    chan struct{}
}

func (f *scaleFleet) onRole(member *simulated, users []string) {
	a := f.awaited.Load()
	if a == nil {
		return
	}
	if _, present := slices.BinarySearch(users, a.user); present == a.present {
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.left.Has(member) && a.left.Delete(member).Len() == 0 {
			close(a.done)
		}
	}
}

// timeArrival returns how long it takes from the start of change until the members have it.
func (f *scaleFleet) timeArrival(ctx context.Context, members []*simulated, user string, present bool, change func()) time.Duration {
	a := &arrival{user: user, present: present, left: sets.New(members...), done: make(chan struct{})}
	f.awaited.Store(a)
	began := time.Now()
	change()
	select {
	case <-a.done:
	case <-ctx.Done():
		check(ctx.Err())
	case <-time.After(2 * time.Minute):
		check(fmt.Errorf("the grant for %s did not reach every member", user))
	}
	return time.Since(began)
}

func startScaleFleet(ctx context.Context, fleet *testfleet.Fleet) *scaleFleet {
	f := &scaleFleet{Fleet: fleet, defaults: realDefaults(ctx, fleet.Hub)}
	check(f.Hub.Create(ctx, grantRole("everywhere")))
	each(unrelatedSecrets, func(i int) error {
		return f.Hub.Create(ctx, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: fmt.Sprint("unrelated-", i), Annotations: map[string]string{"note": strings.Repeat("n", 1024)}},
			Data:       map[string][]byte{"data": make([]byte, 1024)},
		})
	})
	f.operator = must(f.StartOperator(ctx, testfleet.Bin("fleetauth"), "--leader-elect"))
	return f
}

// grow adds members, and points the roles that the bindings use at all of them in turn.
func (f *scaleFleet) grow(ctx context.Context, size int) {
	config, had := f.Hub.Authority.Server().TLS(), len(f.members)
	for i := had; i < size; i++ {
		member := &simulated{name: fmt.Sprint("m", i), defaults: f.defaults, onRole: f.onRole}
		member.start(ctx, config)
		login := &rest.Config{Host: member.url, BearerToken: member.token("bare"), QPS: -1, TLSClientConfig: rest.TLSClientConfig{CAData: f.Hub.Authority.PEM}}
		f.members, f.bare = append(f.members, member), append(f.bare, must(rbacv1client.NewForConfig(login)).ClusterRoles())
	}
	each(maxMembers, func(i int) error {
		return f.Hub.Update(ctx, grantRole(fmt.Sprint("enter-", i), f.members[i%size].name))
	})
	each(size-had, func(i int) error {
		m := f.members[had+i]
		return f.Hub.Declare(ctx, testfleet.NewOnboarding(m.name, simulatedNamespace, m.url, f.Hub.Authority.PEM, m.token(v1alpha1.ManagerName), m.token(v1alpha1.ImpersonatorName)))
	})
	awaitReady(ctx, f.Hub, size)
}

// setBindings makes the hub hold so many bindings, each of one user to one member's role.
func (f *scaleFleet) setBindings(ctx context.Context, count int) {
	low, adding := min(count, f.bindings), count > f.bindings
	each(max(count, f.bindings)-low, func(i int) error {
		name := fmt.Sprint("user-", low+i)
		binding := testfleet.Binding(name, fmt.Sprint("enter-", (low+i)%maxMembers), testfleet.User(name))
		if adding {
			return f.Hub.Create(ctx, binding)
		}
		return f.Hub.Delete(ctx, binding)
	})
	f.bindings = count
	f.settle(ctx)
}

// writes returns the number of writes that each member has had.
func (f *scaleFleet) writes() []int {
	counts := make([]int, len(f.members))
	for i, member := range f.members {
		member.locked(func() { counts[i] = member.writes })
	}
	return counts
}

// writtenSince counts the members that have been written to, and the most writes that one has had.
func (f *scaleFleet) writtenSince(before []int) (members, most int) {
	for i, count := range f.writes() {
		members, most = members+min(count-before[i], 1), max(most, count-before[i])
	}
	return members, most
}

// settle waits for a while with no write, long enough to refill the operator's allowance of writes.
func (f *scaleFleet) settle(ctx context.Context) {
	for written := 1; written > 0; {
		before := f.writes()
		pause(ctx, 2*time.Second)
		written, _ = f.writtenSince(before)
	}
}

func (f *scaleFleet) awaitWatches(ctx context.Context, each int) {
	check(testfleet.Until(ctx, "the operator's watches", func(context.Context) (err error) {
		for _, member := range f.members {
			member.locked(func() {
				if len(member.watchers) != each {
					err = fmt.Errorf("%s has %d", member.name, len(member.watchers))
				}
			})
		}
		return err
	}))
}

var hubWrite = regexp.MustCompile(`(?m)^apiserver_request_total\{.*resource="(?:clusters|fleetbindings|secrets|events|clusterroles|clusterrolebindings|apiservices)".*verb="(?:POST|PUT|PATCH|APPLY|DELETE)".*\} (\S+)$`)

// hubWrites counts the hub's writes to all that the operator may write, but the lease.
func (f *scaleFleet) hubWrites(ctx context.Context) (count int) {
	for _, series := range hubWrite.FindAllStringSubmatch(must(testfleet.Request(ctx, f.Hub.Config, http.MethodGet, "/metrics", nil, "")).Body, -1) {
		// The hub itself keeps the APIService's status.
		if !strings.Contains(series[0], `resource="apiservices"`) || !strings.Contains(series[0], `subresource="status"`) {
			count += int(must(strconv.ParseFloat(series[1], 64)))
		}
	}
	return count
}
