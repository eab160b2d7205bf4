#!/usr/bin/env bash
# Builds a kind node image without a container registry, from Debian's packages
# and the static binaries in bin/.
#
# Usage: hack/kind/node-image.sh IMAGE
#
#   DEBIAN_MIRROR  where debootstrap gets packages (default: deb.debian.org)
#   BIN_DIR        where the binaries are (default: the repository's bin/)
set -euo pipefail
umask 022

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
bin=${BIN_DIR:-$here/../../bin}
mirror=${DEBIAN_MIRROR:-http://deb.debian.org/debian}

# Debian 13 has the last systemd that runs on cgroup v1 (257). Its containerd
# (1.7) serves kubelets up to v1.37.
suite=trixie
packages=systemd,dbus,containerd,runc,containernetworking-plugins,iptables,procps
base=fleetauth-kind-base:$suite-$(sha256sum <<<"$packages" | cut -c1-8)

die() {
  echo "node-image.sh: $*" >&2
  exit 1
}

# build_base makes the Debian root. It is the slow step and the only one that
# needs root or the network, so it is kept in Docker between builds.
build_base() {
  command -v debootstrap >/dev/null || die "debootstrap is not installed"
  ((EUID == 0)) || die "debootstrap has to run as root"
  local root=$work/debian
  debootstrap --variant=minbase --include="$packages" "$suite" "$root" "$mirror"
  rm -rf "$root"/var/cache/apt/archives/*.deb "$root"/var/lib/apt/lists/* "$root"/usr/share/{info,locale,man}
  # Each node generates its own ID when it first boots.
  rm -f "$root/var/lib/dbus/machine-id"
  : >"$root/etc/machine-id"
  tar -C "$root" --one-file-system -c . | docker import - "$base"
}

# reference prints the name under which kubeadm looks for a component's image.
reference() {
  grep "/$1:" <<<"$references" || die "kubeadm lists no image for $1"
}

# pack turns $work/NAME, plus a binary, into a one-layer image archive. Going
# through Docker instead would overwrite any upstream image of the same name.
pack() {
  local name=$1 binary=$2 out=$work/$1.archive ref digest
  ref=$(reference "$name")
  install -D "$binary" "$work/$name/usr/local/bin/$name"
  mkdir "$out"
  tar -C "$work/$name" --owner=0 --group=0 --mtime=@0 --sort=name -cf "$out/layer.tar" .
  digest=$(sha256sum "$out/layer.tar" | cut -d' ' -f1)
  cat >"$out/config.json" <<EOF
{"os": "linux", "architecture": "$arch",
 "config": {"Env": ["PATH=/usr/local/bin:/usr/sbin"], "Entrypoint": ["/usr/local/bin/$name"]},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$digest"]}}
EOF
  echo "[{\"Config\": \"config.json\", \"RepoTags\": [\"$ref\"], \"Layers\": [\"layer.tar\"]}]" >"$out/manifest.json"
  tar -C "$out" --owner=0 --group=0 --mtime=@0 -cf "$generated/kind/images/$name.tar" manifest.json config.json layer.tar
  rm -r "$out" "${work:?}/$name"
}

(($# == 1)) || die "usage: node-image.sh IMAGE"
for tool in docker go; do
  command -v "$tool" >/dev/null || die "$tool is not installed"
done
docker info >/dev/null || die "cannot reach the Docker engine"
for name in etcd kube-{apiserver,controller-manager,scheduler,proxy} kubeadm kubectl kubelet; do
  [[ -x $bin/$name ]] || die "$bin/$name is missing; make kind-node-image builds it"
  go version -m "$bin/$name" | grep 'CGO_ENABLED=0' >/dev/null || die "$bin/$name must be built with CGO_ENABLED=0"
done
version=$("$bin/kubeadm" version -o short)
[[ $version == v1.* ]] || die "kubeadm reports $version; set gitVersion with -ldflags when building it"
references=$("$bin/kubeadm" config images list --kubernetes-version "$version")
arch=$(go env GOHOSTARCH)

work=$(mktemp -d)
# An interrupted debootstrap can leave /proc and /sys mounted in here.
trap 'rm -rf --one-file-system "$work"' EXIT

docker image inspect "$base" >/dev/null 2>&1 || build_base

cp -r "$here/node" "$work/context"
generated=$work/context/generated
mkdir -p "$generated/kind/images" "$work/kube-proxy"
echo "$version" >"$generated/kind/version"
install -D -t "$generated/usr/local/bin" "$bin"/{kubeadm,kubectl,kubelet}

# kube-proxy runs iptables, so its image gets Debian's, with the libraries that
# the program and its extensions link to.
docker run --rm --network=none "$base" bash -euo pipefail -c '
  files=(/usr/sbin/ip{,6}tables{,-save,-restore} /usr/lib/*/xtables/*.so)
  ldd "${files[@]}" | grep -o "/[^ ]* (" | cut -d" " -f1 | sort -u |
    tar -C / -ch --transform="s|^/||" -P -T - "${files[@]}" /etc/protocols' | tar -C "$work/kube-proxy" -x

CGO_ENABLED=0 go -C "$here/pause" build -trimpath -ldflags='-s -w' -o "$work/pause.bin" main.go
pack pause "$work/pause.bin"
for name in etcd kube-{apiserver,controller-manager,scheduler,proxy}; do
  pack "$name" "$bin/$name"
done

docker build --network=none --tag "$1" \
  --build-arg BASE="$base" --build-arg PAUSE_IMAGE="$(reference pause)" "$work/context"
