package kube

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
)

// ErrTimeout ends a wait.
var ErrTimeout = errors.New("timed out")

// Waiter waits for the operator.
type Waiter struct {
	Timeout time.Duration
	// Progress hears of each step and each new state, as a line for a person.
	Progress func(line string)
}

// Await polls until check returns no state. The timeout never cuts a request short, so the error
// names the last state and not a cancelled call.
func (w Waiter) Await(ctx context.Context, what string, check func() (state string, err error)) error {
	var shown string
	err := wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, w.Timeout, true, func(context.Context) (bool, error) {
		state, err := check()
		if err == nil && state != "" && state != shown {
			w.Progress("Waiting for " + what + ": " + state)
			shown = state
		}
		return state == "", err
	})
	if wait.Interrupted(err) {
		return fmt.Errorf("%w after %s waiting for %s: %s", ErrTimeout, w.Timeout, what, shown)
	}
	return err
}

// CurrentReady returns the condition Ready, or nil unless it describes the given generation.
func CurrentReady(conditions []metav1.Condition, generation int64) *metav1.Condition {
	if ready := meta.FindStatusCondition(conditions, v1alpha1.ConditionReady); ready != nil && ready.ObservedGeneration == generation {
		return ready
	}
	return nil
}
