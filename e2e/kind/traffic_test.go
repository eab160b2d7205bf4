package kind

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	. "github.com/fleetauth/fleetauth/internal/testfleet/spec"
)

// tally counts answers. A failure is one that a client would retry; any other surprise is wrong.
type tally struct {
	right         int
	failed, wrong []string
}

// traffic is a steady stream of requests that are never retried.
type traffic struct {
	mu    sync.Mutex
	tally tally
}

// underTraffic does something while the admin and the stranger both ask for the member's
// kube-system. It fails on a wrong answer, and reports how many requests failed.
func underTraffic(action func()) tally {
	GinkgoHelper()
	var system corev1.Namespace
	Expect(member.Get(ctx, client.ObjectKey{Name: "kube-system"}, &system)).To(Succeed())

	var t traffic
	var senders sync.WaitGroup
	sending, cancel := context.WithCancel(ctx)
	stop := func() {
		cancel()
		senders.Wait()
	}
	defer stop()
	for range 2 {
		// The UID tells the member's answer from the hub's.
		senders.Go(func() { t.send(sending, admin, http.StatusOK, string(system.UID)) })
		senders.Go(func() { t.send(sending, stranger, http.StatusForbidden, stranger) })
	}
	t.awaitRight(100)
	action()
	t.awaitRight(100)
	stop()

	seen := t.tally
	AddReportEntry("requests", fmt.Sprintf("%d right, %d failed, %d wrong", seen.right, len(seen.failed), len(seen.wrong)))
	GinkgoWriter.Println(strings.Join(seen.failed, "\n"))
	Expect(seen.wrong).To(BeEmpty())
	return seen
}

func (t *traffic) send(ctx context.Context, user string, code int, text string) {
	get := Get(through(user), "/api/v1/namespaces/kube-system")
	wait.UntilWithContext(ctx, func(context.Context) {
		response, err := get()
		t.mu.Lock()
		defer t.mu.Unlock()
		when := time.Now().UTC().Format(time.StampMilli)
		answer := fmt.Sprintf("%s: %s got %d %s", when, user, response.Code, response.Body)
		switch {
		case err != nil:
			t.tally.failed = append(t.tally.failed, when+": "+err.Error())
		case response.Code >= http.StatusInternalServerError || response.Code == http.StatusTooManyRequests:
			t.tally.failed = append(t.tally.failed, answer)
		case response.Code == code && strings.Contains(response.Body, text):
			t.tally.right++
		default:
			t.tally.wrong = append(t.tally.wrong, answer)
		}
	}, 20*time.Millisecond)
}

func (t *traffic) awaitRight(more int) {
	GinkgoHelper()
	right := func() int {
		t.mu.Lock()
		defer t.mu.Unlock()
		return t.tally.right
	}
	Eventually(right).Should(BeNumerically(">=", right()+more))
}
