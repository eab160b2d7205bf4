package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/grant"
)

const (
	defaultTimeout = 2 * time.Minute
	pollInterval   = 200 * time.Millisecond
	// patience is how long a failure must last to end a wait early. One can linger after its cause
	// is mended, until the operator's next probe.
	patience = 15 * time.Second
	// tokenCacheTime is how long a member goes on accepting the token of a deleted account.
	tokenCacheTime = 10 * time.Second
)

var errTimeout = errors.New("timed out")

// await polls until check returns no state, and shows each new state as progress. The timeout never
// cuts a request short, so the error names the last state and not a cancelled call.
func (p *plugin) await(ctx context.Context, timeout time.Duration, what string, check func() (state string, err error)) error {
	var shown string
	err := wait.PollUntilContextTimeout(ctx, pollInterval, timeout, true, func(context.Context) (bool, error) {
		state, err := check()
		if err == nil && state != "" && state != shown {
			p.progress("Waiting for %s: %s", what, state)
			shown = state
		}
		return state == "", err
	})
	if wait.Interrupted(err) {
		return fmt.Errorf("%w after %s waiting for %s: %s", errTimeout, timeout, what, shown)
	}
	return err
}

// currentReady returns the condition Ready, or nil unless it describes the given generation.
func currentReady(conditions []metav1.Condition, generation int64) *metav1.Condition {
	if ready := meta.FindStatusCondition(conditions, v1alpha1.ConditionReady); ready != nil && ready.ObservedGeneration == generation {
		return ready
	}
	return nil
}

// awaitCluster waits until the operator works with the tokens that were just issued.
func (p *plugin) awaitCluster(ctx context.Context, hub *server, c credentials, timeout time.Duration) (cluster *v1alpha1.Cluster, err error) {
	var ready *metav1.Condition
	fineAt := time.Now()
	err = p.await(ctx, timeout, "Cluster "+c.cluster, func() (_ string, err error) {
		if cluster, ready, err = readVerdict(ctx, hub, c); err != nil {
			return "", err
		}
		switch {
		case ready == nil:
			fineAt = time.Now()
			return "the operator has not checked it yet", nil
		case ready.Reason == v1alpha1.ReasonProgressing:
			fineAt = time.Now()
		case ready.Status == metav1.ConditionTrue || ready.Reason == v1alpha1.ReasonSuspended:
			return "", nil
		case time.Since(fineAt) > patience:
			return "", errTimeout
		}
		return ready.Message, nil
	})
	switch {
	case !errors.Is(err, errTimeout):
		return cluster, err
	case ready == nil:
		return nil, fmt.Errorf("%w; run `kubectl fleetauth doctor` to see whether the operator is running", err)
	}
	return nil, fmt.Errorf("the Cluster %s is not Ready (%s): %s\n%s", c.cluster, ready.Reason, ready.Message, joinAdvice(ready.Reason))
}

// readVerdict returns no condition while the status is of earlier tokens. New tokens do not change
// the generation, but they show in the expiry.
func readVerdict(ctx context.Context, hub *server, c credentials) (*v1alpha1.Cluster, *metav1.Condition, error) {
	secrets, err := c.checkFree(ctx, hub)
	if err != nil {
		return nil, nil, err
	}
	var expiry time.Time
	for _, secret := range secrets {
		if at := claimsOf(secret).ExpiresAt; at != nil {
			expiry = grant.Earliest(expiry, at.Time)
		}
	}
	cluster, err := hub.cluster(ctx, c.cluster)
	if err != nil || cluster.Status.TokenExpiry == nil || !cluster.Status.TokenExpiry.Time.Equal(expiry) {
		return cluster, nil, err
	}
	return cluster, currentReady(cluster.Status.Conditions, cluster.Generation), nil
}

func joinAdvice(reason string) string {
	switch reason {
	case v1alpha1.ReasonUnreachable:
		return "Run join again with --endpoint=URL, the address at which the hub reaches the member, or with --proxy-url=URL."
	case v1alpha1.ReasonUntrustedCertificate:
		return "Run join again with --tls-server-name=NAME, a name in the member's certificate, or with --ca-file=FILE, the CA that signed it."
	case v1alpha1.ReasonTokenRejected:
		return "Run join again with --endpoint=URL, the address of the member's own API server."
	}
	return "Mend that and run join again, or undo it with unjoin."
}
