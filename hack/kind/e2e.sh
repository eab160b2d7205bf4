#!/usr/bin/env bash
# Runs the specs of e2e/ and e2e/kind on a hub and a member made by kind. `make e2e-kind` builds what
# this needs, and sets IMAGE and KIND_NODE_IMAGE. After a failure the logs are in artifacts/kind.
set -euo pipefail
cd "$(dirname "$0")/../.."

artifacts=$PWD/artifacts/kind
work=$(mktemp -d)
# The process ID keeps this run from adopting, or deleting, anyone else's cluster.
hub=fleetauth-hub-$$
member=fleetauth-member-$$
workload=fleetauth-e2e-workload:dev
clusters=()
export KIND_EXPERIMENTAL_PROVIDER=docker

gather() {
  local cluster=$1 out=$artifacts/$1
  bin/kind export logs "$out" --name "$cluster"
  [[ -s $work/$cluster.kubeconfig ]] || return 0
  local kubectl=(bin/kubectl --kubeconfig "$work/$cluster.kubeconfig" --request-timeout=20s)
  "${kubectl[@]}" get pods,deployments,events,apiservices --all-namespaces --output wide >"$out/objects.txt"
  "${kubectl[@]}" get fleetauth --output yaml >"$out/fleetauth.yaml"
}

finish() {
  local status=$? cluster
  set +e
  # The odd expansion is for the Bash of macOS, to which an empty array is unset.
  for cluster in ${clusters[@]+"${clusters[@]}"}; do
    ((status == 0)) || gather "$cluster" >>"$artifacts/gather.log" 2>&1
    bin/kind delete cluster --name "$cluster" --kubeconfig "$work/$cluster.kubeconfig" || status=1
  done
  rm -rf "$work"
  ((status == 0)) || echo "The kind suite failed. Its logs are in $artifacts." >&2
  exit "$status"
}

# create CLUSTER IMAGE
create() {
  clusters+=("$1")
  bin/kind create cluster --name "$1" --kubeconfig "$work/$1.kubeconfig" --config hack/kind/cluster.yaml \
    --retain --wait 5m ${KIND_NODE_IMAGE:+--image "$KIND_NODE_IMAGE"} 2>&1 | tee "$artifacts/$1-create.log"
  bin/kind load docker-image "$2" --name "$1"
}

# endpoint prints where pods reach a cluster. kubeadm puts that address in the API server's certificate.
endpoint() {
  echo "https://$(docker inspect --format '{{.NetworkSettings.Networks.kind.IPAddress}}' "$1-control-plane"):6443"
}

rm -rf "$artifacts"
mkdir -p "$artifacts"
trap finish EXIT
trap 'exit 130' INT TERM

# The manifests name fleetauth:dev. The kubelet would try to pull an IMAGE whose tag is latest.
docker tag "$IMAGE" fleetauth:dev
hack/kind/workload/build.sh "$workload"
create "$hub" fleetauth:dev
create "$member" "$workload"

E2E_MEMBER_ENDPOINT=$(endpoint "$member")
E2E_OTHER_ENDPOINT=$(endpoint "$hub")
export E2E_MEMBER_ENDPOINT E2E_OTHER_ENDPOINT E2E_WORKLOAD_IMAGE=$workload
export E2E_HUB_KUBECONFIG=$work/$hub.kubeconfig E2E_MEMBER_KUBECONFIG=$work/$member.kubeconfig
export E2E_OTHER_KUBECONFIG=$E2E_HUB_KUBECONFIG

kubectl=(bin/kubectl --kubeconfig "$E2E_HUB_KUBECONFIG")
"${kubectl[@]}" apply --server-side -k config/default
"${kubectl[@]}" rollout status deployment/fleetauth --namespace fleetauth-system --timeout 5m
"${kubectl[@]}" wait --for condition=Available apiservice/v1.proxy.fleetauth.io --timeout 2m

# In turn, because both join the member, and the second ends by removing fleetauth.
for suite in e2e e2e/kind; do
  go test -count=1 -timeout 30m -v "./$suite" -ginkgo.v -ginkgo.no-color 2>&1 | tee "$artifacts/${suite##*/}.log"
done
