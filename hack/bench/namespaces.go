package main

import (
	"context"
	"fmt"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	proxyv1 "github.com/fleetauth/fleetauth/api/proxy/v1"
	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/grant"
	"github.com/fleetauth/fleetauth/internal/testfleet"
)

// benchNamespaces compares callers whose FleetBindings list ever more namespaces. Each has a hub and
// a member of their own, so that the first pays nothing for the others' groups.
func benchNamespaces(ctx context.Context) {
	sizes := []int{1, grant.MaxNamespaceGroups, 1000}
	var routes []*route
	for _, size := range sizes {
		progress(fmt.Sprintf("namespaces: a hub and a member for a FleetBinding with %d", size))
		fleet := must(testfleet.Start(ctx, testfleet.ServerOptions{Name: "hub"}, testfleet.ServerOptions{Name: "m1"}))
		defer fleet.Stop()
		routes = append(routes, startRig(ctx, fleet).openNamespaces(ctx, size)...)
	}
	pause(ctx, 10*time.Second)
	measureLatency(ctx, routes)
	header("namespaces", "through the hub", "against one", "own port", "against one")
	for i, size := range sizes {
		hub, own := median(routes[2*i].latencies), median(routes[2*i+1].latencies)
		row(strconv.Itoa(size), ms(hub), ratio(hub, median(routes[0].latencies)), ms(own), ratio(own, median(routes[1].latencies)))
	}
}

func (r *rig) openNamespaces(ctx context.Context, count int) []*route {
	hub, m1, namespaces := r.Hub, r.Members[0], make([]string, count)
	namespaces[0] = metav1.NamespaceDefault
	each(count-1, func(i int) error {
		namespaces[i+1] = fmt.Sprint("team-", i)
		return m1.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespaces[i+1]}})
	})
	check(m1.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "small"}, Data: map[string]string{"key": "value"}}))
	binding := &v1alpha1.FleetBinding{ObjectMeta: metav1.ObjectMeta{Name: "teams"}, Spec: v1alpha1.FleetBindingSpec{
		ClusterNames: []string{"m1"}, Subjects: []v1alpha1.Subject{{Kind: "Group", Name: "system:serviceaccounts:default"}},
		Roles: []v1alpha1.RoleGrant{{ClusterRole: "view", Namespaces: namespaces}},
	}}
	check(hub.Create(ctx, binding))
	awaitBound(ctx, hub, binding)
	token := must(hub.Token(ctx, "default", "reader"))
	routes := []*route{
		newRoute("through the hub", hub.WithToken(token), proxyv1.ProxyPath("m1")),
		newRoute("own port", must(hub.OwnPort(ctx, r.operator.Gateway, token)), proxyv1.ProxyPath("m1")),
	}
	for _, way := range routes {
		check(testfleet.Until(ctx, way.name, way.get))
	}
	return routes
}
