package spec

import (
	"context"
	"errors"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/testfleet"
)

// Get returns a function that gets a path, for Eventually and Consistently.
func Get(config *rest.Config, path string) func() (testfleet.Response, error) {
	return func() (testfleet.Response, error) {
		ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
		defer cancel()
		return testfleet.Request(ctx, config, http.MethodGet, path, nil, "")
	}
}

// Answer matches a response with a status, whose body has each of the texts.
func Answer(code int, texts ...string) types.GomegaMatcher {
	matchers := []types.GomegaMatcher{Satisfy(func(r testfleet.Response) bool { return r.Code == code })}
	for _, text := range texts {
		matchers = append(matchers, HaveField("Body", ContainSubstring(text)))
	}
	return And(matchers...)
}

// WhoAmI returns a function that asks a server whom it sees.
func WhoAmI(config *rest.Config) func() (authenticationv1.UserInfo, error) {
	return func() (authenticationv1.UserInfo, error) {
		reviews := Must(kubernetes.NewForConfig(config)).AuthenticationV1().SelfSubjectReviews()
		review, err := reviews.Create(context.Background(), &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
		return review.Status.UserInfo, err
	}
}

// Seen matches a user with exactly the given groups, beside system:authenticated.
func Seen(user string, groups ...string) types.GomegaMatcher {
	return And(HaveField("Username", user), HaveField("Groups", ConsistOf(append(groups, "system:authenticated"))))
}

// Condition returns a function that reads a condition of a Cluster, a FleetBinding or an AccessPolicy. One that
// describes an earlier generation reads as empty. It refreshes the object.
func Condition[T *v1alpha1.Cluster | *v1alpha1.FleetBinding | *v1alpha1.AccessPolicy](hub client.Client, object T, conditionType string) func() (metav1.Condition, error) {
	return func() (metav1.Condition, error) {
		latest := any(object).(client.Object)
		err := hub.Get(context.Background(), client.ObjectKeyFromObject(latest), latest)
		var conditions []metav1.Condition
		switch typed := latest.(type) {
		case *v1alpha1.Cluster:
			conditions = typed.Status.Conditions
		case *v1alpha1.FleetBinding:
			conditions = typed.Status.Conditions
		case *v1alpha1.AccessPolicy:
			conditions = typed.Status.Conditions
		}
		if found := meta.FindStatusCondition(conditions, conditionType); found != nil && found.ObservedGeneration == latest.GetGeneration() {
			return *found, err
		}
		return metav1.Condition{}, err
	}
}

// Passing matches a condition that is true.
func Passing() types.GomegaMatcher {
	return Satisfy(func(c metav1.Condition) bool { return c.Status == metav1.ConditionTrue })
}

// Failing matches a condition that is false for a reason, and whose message has each of the texts.
func Failing(reason string, texts ...string) types.GomegaMatcher {
	matchers := []types.GomegaMatcher{Satisfy(func(c metav1.Condition) bool { return c.Status == metav1.ConditionFalse && c.Reason == reason })}
	for _, text := range texts {
		matchers = append(matchers, HaveField("Message", ContainSubstring(text)))
	}
	return And(matchers...)
}

// AwaitReady waits until a Cluster or a FleetBinding is Ready.
func AwaitReady[T *v1alpha1.Cluster | *v1alpha1.FleetBinding](hub client.Client, object T) T {
	GinkgoHelper()
	Eventually(Condition(hub, object, v1alpha1.ConditionReady)).Should(Passing())
	return object
}

// Events returns a function that lists the Events of a hub object, each as "Reason: message".
func Events(hub client.Client, object client.Object) func() ([]string, error) {
	return func() (lines []string, _ error) {
		var events corev1.EventList
		err := hub.List(context.Background(), &events, client.MatchingFields{"involvedObject.uid": string(object.GetUID())})
		for _, event := range events.Items {
			lines = append(lines, event.Reason+": "+event.Message)
		}
		return lines, err
	}
}

// Can returns a function that asks a server whether a login may do something in the core group.
// A refusal of the question itself, such as the gateway's, is an error and no answer.
func Can(config *rest.Config, verb, resource, namespace string) func() (bool, error) {
	return func() (bool, error) {
		review, err := Must(kubernetes.NewForConfig(config)).AuthorizationV1().SelfSubjectAccessReviews().Create(context.Background(),
			&authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
				ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: verb, Resource: resource, Namespace: namespace},
			}}, metav1.CreateOptions{})
		return review.Status.Allowed, err
	}
}

// Watch opens a watch on the ConfigMaps in default, and returns a channel that closes when it ends.
func Watch(config *rest.Config) <-chan struct{} {
	GinkgoHelper()
	ctx, cancel := context.WithCancel(context.Background())
	DeferCleanup(cancel)
	var response *http.Response
	Eventually(func() (err error) {
		response, err = testfleet.Send(ctx, config, http.MethodGet, "/api/v1/namespaces/default/configmaps?watch=true", nil, "") //nolint:bodyclose // Closed below.
		if err == nil && response.StatusCode != http.StatusOK {
			return errors.Join(errors.New(response.Status), response.Body.Close())
		}
		return err
	}).Should(Succeed())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		defer response.Body.Close()
		_, _ = io.Copy(io.Discard, response.Body)
	}()
	return ended
}

// Reviews returns a function that counts the reviews of one resource, such as tokenreviews, that a server has answered.
func Reviews(server *testfleet.Cluster, resource string) func() int {
	series := regexp.MustCompile(`apiserver_request_total{code="201".*resource="` + resource + `".*} (\d+)`)
	return func() int {
		count := series.FindStringSubmatch(Must(Get(server.Config, "/metrics")()).Body)
		if count == nil {
			return 0
		}
		return Must(strconv.Atoi(count[1]))
	}
}
