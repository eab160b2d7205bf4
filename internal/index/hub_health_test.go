package index

import (
	"context"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	k8sruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
)

// A real hub cannot be taken back in time within a test, so this one is a mock.
func TestListsAfreshAfterAnOutage(t *testing.T) {
	g := NewWithT(t)
	g.SetDefaultEventuallyTimeout(30 * time.Second)
	var role atomic.Value
	var refusals atomic.Int32
	watches := make(chan *watch.RaceFreeFakeWatcher, 10)
	role.Store("before")
	health := &HubHealth{}
	informer := health.NewInformer(&toolscache.ListWatch{
		ListWithContextFunc: func(context.Context, metav1.ListOptions) (k8sruntime.Object, error) {
			return &rbacv1.ClusterRoleList{Items: []rbacv1.ClusterRole{{ObjectMeta: metav1.ObjectMeta{Name: role.Load().(string)}}}}, nil
		},
		WatchFuncWithContext: func(context.Context, metav1.ListOptions) (watch.Interface, error) {
			if refusals.Add(-1) >= 0 {
				return nil, syscall.ECONNREFUSED
			}
			opened := watch.NewRaceFreeFake()
			watches <- opened
			return opened, nil
		},
	}, &rbacv1.ClusterRole{}, 0, nil)
	g.Expect(health.recent()).To(BeFalse())
	go informer.RunWithContext(t.Context())
	go health.Run(t.Context(), func(context.Context) error { return nil })
	g.Eventually(health.recent).Should(BeTrue())

	// After an event, a watch that ends is resumed, not listed again.
	first := <-watches
	first.Add(&rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "since-the-backup", ResourceVersion: "9"}})
	g.Eventually(informer.GetStore().ListKeys).Should(ConsistOf("before", "since-the-backup"))
	role.Store("restored")
	refusals.Store(1)
	first.Stop()
	g.Eventually(informer.GetStore().ListKeys).Should(ConsistOf("restored"))
}
