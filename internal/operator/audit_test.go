package operator_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/operator"
	"github.com/fleetauth/fleetauth/internal/testfleet"
	. "github.com/fleetauth/fleetauth/internal/testfleet/spec"
)

var _ = Describe("A replica's audit log", func() {
	var replica *testfleet.Operator
	var admin *rest.Config
	// startWith runs a replica whose standard output is the given file.
	startWith := func(output string) {
		script := filepath.Join(GinkgoT().TempDir(), "operator")
		Expect(os.WriteFile(script, fmt.Appendf(nil, "#!/bin/sh\nexec %q \"$@\" >%q\n", program, output), 0o700)).To(Succeed()) //nolint:gosec // It is a program.
		replica = Must(fleet.RunOperator(script, Must(hub.OperatorConfig(ctx)), testfleet.NewPorts(0)))
		DeferCleanup(replica.Kill)
		Expect(replica.Await(ctx)).To(Succeed())
		service.Retarget(testfleet.Loopback(replica.Gateway))
		declare(m1, nil)
		AwaitReady(hub, Create(hub, FleetBinding("m1", "system:serviceaccount:default:auditee", Role("admin"))))
		admin = testfleet.Via(Must(hub.OwnPort(ctx, replica.Gateway, Must(hub.Token(ctx, "default", "auditee")))), "m1")
	}
	pipe := func() (path string, reader *os.File) {
		path = filepath.Join(GinkgoT().TempDir(), "audit")
		Must(testfleet.Output(exec.CommandContext(ctx, "mkfifo", path), ""))
		reader = Must(os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0))
		DeferCleanup(func() { reader.Close() })
		return path, reader
	}
	expectClosed := func(cause string) {
		GinkgoHelper()
		Eventually(Get(admin, "/api")).WithPolling(time.Millisecond).Should(Answer(503, "audit log", cause))
		unrecorded := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: Unique("unrecorded")}}
		Expect(testfleet.Request(ctx, admin, http.MethodPost, "/api/v1/namespaces/default/configmaps", http.Header{"Content-Type": {"application/json"}},
			`{"metadata": {"name": "`+unrecorded.Name+`"}}`)).To(Answer(503, "audit log"))
		Expect(Exists(m1, unrecorded)()).To(BeFalse())
		Expect(replica.Ready(ctx)).NotTo(Succeed())
		Expect(replica.Done()).NotTo(BeClosed())
	}

	It("closes it while blocked, and then has every line", func() {
		path, reader := pipe()
		startWith(path)
		expectClosed("blocked")
		lines := gbytes.NewBuffer()
		go func() { _, _ = io.Copy(lines, reader) }()
		Expect(replica.Await(ctx)).To(Succeed())
		Expect(Get(admin, "/version")()).To(Answer(200))
		Eventually(lines).Should(gbytes.Say(`"status":200(?s:.*)"apiVerb":"create".*"refusal":"audit_unavailable"(?s:.*)/version`))
	})

	It("closes it when nothing reads the output any more", func() {
		path, reader := pipe()
		startWith(path)
		Expect(reader.Close()).To(Succeed())
		expectClosed("broken pipe")
	})

	It("closes it when the disk is full", func() {
		if _, err := os.Stat("/dev/full"); err != nil {
			Skip("this system has no /dev/full")
		}
		startWith("/dev/full")
		expectClosed("no space left")
	})

	It("has a stream that was open when the replica was killed", func() {
		path := filepath.Join(GinkgoT().TempDir(), "audit")
		startWith(path)
		Watch(admin)
		replica.Kill()
		Expect(os.ReadFile(path)).To(MatchRegexp(`"stage":"opened","caller":"system:serviceaccount:default:auditee".*"apiVerb":"watch"`))
	})
})

// unrenewable is a lease that can be taken and released, but not kept.
type unrenewable struct {
	resourcelock.Interface
	leading *atomic.Bool
}

func (l unrenewable) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	if record.HolderIdentity != "" && l.leading.Load() {
		return io.ErrUnexpectedEOF
	}
	return l.Interface.Update(ctx, record)
}

var _ = It("A leader that cannot renew its lease releases it only after its work has stopped", func() {
	lease := func() *resourcelock.LeaseLock {
		return &resourcelock.LeaseLock{
			LeaseMeta: metav1.ObjectMeta{Namespace: v1alpha1.DefaultNamespace, Name: operator.LeaseName},
			Client:    Must(coordinationv1.NewForConfig(Must(hub.OperatorConfig(ctx)))), LockConfig: resourcelock.ResourceLockConfig{Identity: "leader"},
		}
	}
	holder := func() (string, error) {
		record, _, err := lease().Get(ctx)
		return record.HolderIdentity, err
	}
	var leading atomic.Bool
	Expect(operator.ServeTerm(ctx, func(term context.Context) error {
		leading.Store(true)
		<-term.Done()
		Consistently(holder).Should(Equal("leader"))
		return nil
	}, unrenewable{lease(), &leading})).To(Succeed())
	Expect(holder()).To(BeEmpty())
})
