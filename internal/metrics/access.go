package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
)

var (
	failing    = prometheus.NewDesc("fleetauth_fleetbinding_failing", "1 for a FleetBinding that has failures; absent for any other.", []string{"fleetbinding"}, nil)
	requests   = prometheus.NewDesc("fleetauth_access_requests", "AccessRequests that the hub holds.", []string{"policy", "phase"}, nil)
	oldest     = prometheus.NewDesc("fleetauth_access_request_pending_since_timestamp_seconds", "When the policy's oldest pending request was made.", []string{"policy"}, nil)
	unapproved = prometheus.NewDesc("fleetauth_access_unapproved_timestamp_seconds", "When the policy last gave access to the cluster with no approver.", []string{"policy", "cluster"}, nil)
)

func (s Source) collectAccess(out chan<- prometheus.Metric) {
	for _, binding := range s.FleetBindings() {
		if ready := meta.FindStatusCondition(binding.Status.Conditions, v1alpha1.ConditionReady); ready != nil && ready.Reason == v1alpha1.ReasonNotSynced {
			out <- prometheus.MustNewConstMetric(failing, prometheus.GaugeValue, 1, binding.Name)
		}
	}
	counts, started, waiting := map[[2]string]int64{}, map[[2]string]int64{}, map[string]int64{}
	for _, request := range s.Requests() {
		policy, status := request.Spec.Policy, &request.Status
		if status.Phase != "" {
			counts[[2]string{policy, string(status.Phase)}]++
		}
		if made := request.CreationTimestamp.Unix(); status.Phase == v1alpha1.PhasePending && (waiting[policy] == 0 || made < waiting[policy]) {
			waiting[policy] = made
		}
		if use := [2]string{policy, request.Spec.Cluster}; status.StartedAt != nil && len(request.Spec.Approvals) == 0 {
			started[use] = max(started[use], status.StartedAt.Unix())
		}
	}
	for desc, values := range map[*prometheus.Desc]map[[2]string]int64{requests: counts, unapproved: started} {
		for labels, value := range values {
			out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels[:]...)
		}
	}
	for policy, made := range waiting {
		out <- prometheus.MustNewConstMetric(oldest, prometheus.GaugeValue, float64(made), policy)
	}
}
