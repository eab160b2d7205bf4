package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	proxyv1 "github.com/fleetauth/fleetauth/api/proxy/v1"
	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/testfleet"
)

const (
	smallMap = "/api/v1/namespaces/default/configmaps/small"
	clients  = 16
)

// route is one way to get the ConfigMap, and what it has measured.
type route struct {
	name      string
	url       string
	client    *http.Client
	latencies []time.Duration
	rates     []float64
	// withFew is the median latency with 5 bindings on the hub.
	withFew time.Duration
}

func newRoute(name string, config *rest.Config, prefix string) *route {
	return &route{name: name, url: config.Host + prefix + smallMap, client: must(rest.HTTPClientFor(config))}
}

func (r *route) status(ctx context.Context) (int, error) {
	response, err := r.client.Do(must(http.NewRequestWithContext(ctx, http.MethodGet, r.url, nil)))
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	return response.StatusCode, err
}

func (r *route) get(ctx context.Context) error {
	code, err := r.status(ctx)
	if err == nil && code != http.StatusOK {
		return fmt.Errorf("%s answered %d", r.name, code)
	}
	return err
}

// poll asks without a pause until the answer has a status.
func (r *route) poll(ctx context.Context, code int) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for got := 0; got != code; {
		got = must(r.status(ctx))
	}
}

// measureLatency takes turns in short rounds, so that a slow moment of the machine falls on all alike.
func measureLatency(ctx context.Context, routes []*route) {
	for round := range 41 {
		for _, r := range routes {
			if round <= 1 {
				r.latencies = nil
			}
			for range 100 {
				began := time.Now()
				check(r.get(ctx))
				r.latencies = append(r.latencies, time.Since(began))
			}
		}
	}
}

func measureRate(ctx context.Context, routes []*route) {
	for range 11 {
		for _, r := range routes {
			var group errgroup.Group
			var done atomic.Int64
			began := time.Now()
			for range clients {
				group.Go(func() (err error) {
					for ; err == nil && time.Since(began) < time.Second; done.Add(1) {
						err = r.get(ctx)
					}
					return err
				})
			}
			check(group.Wait())
			r.rates = append(r.rates, float64(done.Load())/time.Since(began).Seconds())
		}
	}
}

func benchGateway(ctx context.Context) {
	progress("gateway: starting a hub and two members")
	fleet := must(testfleet.Start(ctx, testfleet.ServerOptions{Name: "hub"}, testfleet.ServerOptions{Name: "m1"}, testfleet.ServerOptions{Name: "m2"}))
	defer fleet.Stop()
	hub, m1 := fleet.Hub, fleet.Members[0]
	operator := must(fleet.StartOperator(ctx, testfleet.Bin("fleetauth")))
	for _, member := range fleet.Members {
		check(hub.Declare(ctx, must(member.Prepare(ctx, member.Name, v1alpha1.DefaultJoinNamespace))))
	}
	awaitReady(ctx, hub, len(fleet.Members))
	pause(ctx, 30*time.Second)
	idle := residentMiB(operator)

	reader, door := testfleet.Account("default", "reader"), grantRole("enter", "m1")
	door.Rules[0].APIGroups = append(door.Rules[0].APIGroups, floorGroup)
	check(errors.Join(
		hub.Create(ctx, door), hub.Create(ctx, testfleet.Binding("enter", door.Name, reader)), m1.Create(ctx, testfleet.Binding("read", "view", reader, testfleet.User("visitor"), testfleet.User("user-4999"))),
		m1.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "small"}, Data: map[string]string{"key": "value"}})))
	token, inMember := must(hub.Token(ctx, reader.Namespace, reader.Name)), m1.WithToken(must(m1.Token(ctx, reader.Namespace, reader.Name)))
	floorPort := hub.WithToken(token)
	floorPort.Host = "https://" + testfleet.Loopback(startFloor(ctx, fleet, inMember))
	routes := []*route{
		newRoute("directly", inMember, ""),
		newRoute("floor, through the hub", hub.WithToken(token), floorPath),
		newRoute("gateway, through the hub", hub.WithToken(token), proxyv1.ProxyPath("m1")),
		newRoute("floor, own port", floorPort, floorPath),
		newRoute("gateway, own port", must(hub.OwnPort(ctx, operator.Gateway, token)), proxyv1.ProxyPath("m1")),
	}
	for _, r := range routes {
		check(testfleet.Until(ctx, r.name, r.get))
	}
	addGrants(ctx, hub, 1, 5)
	progress("gateway: latency and rate")
	measureLatency(ctx, routes)
	measureRate(ctx, routes)
	header("route", "median, 1 client", "against the floor", fmt.Sprintf("requests a second, %d clients", clients), "against the floor")
	for i, r := range routes {
		r.withFew = median(r.latencies)
		slower, rate := "", ""
		if i > 0 && i%2 == 0 {
			slower, rate = ratio(r.withFew, routes[i-1].withFew), ratio(median(r.rates), median(routes[i-1].rates))
		}
		row(r.name, ms(r.withFew), slower, fmt.Sprintf("%.0f", median(r.rates)), rate)
	}
	granted, bound := measureGrant(ctx, hub, m1)
	header("figure", "value")
	row("from creating a grant until the member honours it", ms(granted))
	row("the same for a binding written straight to the member", ms(bound))
	row("their ratio", ratio(granted, bound))
	row("resident memory, idle, 2 members", fmt.Sprintf("%.0f MiB", idle))

	progress("gateway: latency with 5,000 bindings")
	addGrants(ctx, hub, 5, 5000)
	newRoute("the last grant", hub.Login("user-4999"), proxyv1.ProxyPath("m1")).poll(ctx, http.StatusOK)
	pause(ctx, 5*time.Second)
	measureLatency(ctx, routes)
	header("route", "median, 5 bindings", "median, 5,000 bindings", "ratio")
	for _, r := range routes {
		row(r.name, ms(r.withFew), ms(median(r.latencies)), ratio(median(r.latencies), r.withFew))
	}
}

// addGrants gives m1 one more user with each binding.
func addGrants(ctx context.Context, hub *testfleet.Server, from, to int) {
	each(to-from, func(i int) error {
		name := fmt.Sprint("user-", from+i)
		return hub.Create(ctx, testfleet.Binding(name, "enter", testfleet.User(name)))
	})
}

// measureGrant times a new binding until the first 200, by turns on the hub and in the member.
func measureGrant(ctx context.Context, hub, member *testfleet.Server) (granted, bound time.Duration) {
	timed := func(server *testfleet.Server, role, user string, r *route) time.Duration {
		binding := testfleet.Binding("timed", role, testfleet.User(user))
		r.poll(ctx, http.StatusForbidden)
		pause(ctx, 300*time.Millisecond)
		began := time.Now()
		check(server.Create(ctx, binding))
		r.poll(ctx, http.StatusOK)
		took := time.Since(began)
		check(server.Delete(ctx, binding))
		return took
	}
	through, direct := newRoute("gateway", hub.Login("visitor"), proxyv1.ProxyPath("m1")), newRoute("member", member.Login("local"), "")
	var onHub, inMember []time.Duration
	for range 41 {
		onHub, inMember = append(onHub, timed(hub, "enter", "visitor", through)), append(inMember, timed(member, "view", "local", direct))
	}
	return median(onHub), median(inMember)
}
