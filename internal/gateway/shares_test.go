package gateway_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/client-go/rest"

	"github.com/fleetauth/fleetauth/internal/testfleet"
	. "github.com/fleetauth/fleetauth/internal/testfleet/spec"
)

// hold makes requests that stay open until the spec ends. A length above zero is that of a body
// which never comes. It returns a function that counts the statuses so far.
func hold(login *rest.Config, count int, method, path string, length int64) func() map[int]int {
	held, stop := context.WithCancel(ctx)
	var running sync.WaitGroup
	DeferCleanup(func() {
		stop()
		running.Wait()
	})
	client, statuses, codes := Must(rest.HTTPClientFor(login)), make(chan int, count), map[int]int{}
	for range count {
		request := Must(http.NewRequestWithContext(held, method, login.Host+path, nil))
		if length > 0 {
			body, _ := io.Pipe()
			context.AfterFunc(held, func() { body.Close() })
			request.Body, request.ContentLength = body, length
		}
		running.Go(func() {
			if response, err := client.Do(request); err == nil {
				statuses <- response.StatusCode
				<-held.Done()
				response.Body.Close()
			}
		})
	}
	return func() map[int]int {
		for len(statuses) > 0 {
			codes[<-statuses]++
		}
		return codes
	}
}

var _ = Describe("One caller", func() {
	BeforeEach(func() { DeferCleanup(func() { Eventually(proxying).Should(BeZero()) }) })
	// entering returns a caller who may enter, and has no right inside.
	entering := func() *rest.Config {
		account, login := robot()
		Grant(hub, "m1", account)
		Eventually(Get(login, "/api")).Should(Answer(200))
		return login
	}
	const configMaps = "/api/v1/namespaces/default/configmaps"

	It("gets half of a member's requests, and a few callers leave the last to others", func() {
		Eventually(hold(entering(), 600, http.MethodPost, configMaps, 1)).Should(Equal(map[int]int{429: 300}))
		Eventually(hold(entering(), 300, http.MethodPost, configMaps, 1)).Should(Equal(map[int]int{429: 120}))
		Eventually(hold(entering(), 300, http.MethodPost, configMaps, 1)).Should(Equal(map[int]int{429: 294}))
		Expect(Get(root(), "/api")()).To(Answer(200))
	})

	It("gets no stream for a stalled POST to a log", func() {
		login := entering()
		Eventually(hold(login, 310, http.MethodPost, "/api/v1/namespaces/default/pods/x/log", 1)).Should(Equal(map[int]int{429: 10}))
		Expect(Get(login, "/api")()).To(Answer(429, "requests", "300 of them yours"))
	})

	It("gets half of the memory for bodies", func() {
		login := entering()
		Eventually(hold(login, 60, http.MethodPost, configMaps, 2<<20)).Should(Equal(map[int]int{429: 12}))
		Expect(testfleet.Request(ctx, login, http.MethodPost, configMaps, nil, strings.Repeat(" ", 2<<20))).To(Answer(429, "uploads"))
		Expect(WhoAmI(root())()).To(Seen("root"))
	})

	It("can hold a thousand watches, as a controller does", func() {
		account, login := robot()
		adminIn(account)
		Eventually(Get(login, configMaps)).Should(Answer(200))
		// All at once, they would overflow the queues of the member's own priority and fairness, which answers 429.
		for range 10 {
			Eventually(hold(login, 100, http.MethodGet, configMaps+"?watch=true", 0)).Should(Equal(map[int]int{200: 100}))
		}
		Expect(Get(login, configMaps)()).To(Answer(200))
	})

	It("loses responses that nobody reads, once there are too many, and costs another caller none", func() {
		inFront("", func(w http.ResponseWriter, r *http.Request, member http.Handler) {
			if r.URL.Path != "/flood" {
				member.ServeHTTP(w, r)
				return
			}
			for chunk, err := make([]byte, 32<<10), error(nil); err == nil; {
				_, err = w.Write(chunk)
			}
		})
		// A small window stands for a caller who reads nothing, without the memory that a full one takes here.
		stalling := func() *rest.Config {
			login := entering()
			login.Transport = &http.Transport{TLSClientConfig: Must(rest.TLSConfigFor(login)), ForceAttemptHTTP2: true, HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 1 << 10}}
			login.TLSClientConfig = rest.TLSClientConfig{}
			return login
		}
		modest, greedy, lines := stalling(), stalling(), audited()
		Eventually(hold(modest, 2, http.MethodGet, "/flood", 0)).Should(Equal(map[int]int{200: 2}))
		hold(greedy, 260, http.MethodGet, "/flood", 0)
		shed := func() (callers []string) {
			for _, line := range lines() {
				if line.Refusal == "not_read" {
					callers = append(callers, line.Caller)
				}
			}
			return callers
		}
		Eventually(shed).Should(HaveLen(6))
		Consistently(shed).Should(And(HaveLen(6), HaveEach(Must(WhoAmI(greedy)()).Username)))
	})
})
