#!/usr/bin/env bash
# PID 1 of the node container until it hands over to systemd.
set -euo pipefail

# The kubelet's volume mounts have to propagate into pods.
mount --make-rshared /

# A read-only /sys tells systemd that the hardware is not its to manage.
mount -o remount,bind,ro /sys

# systemd 257 starts on a cgroup v1 host only with both of these arguments.
args=()
if [[ $(stat -f -c %T /sys/fs/cgroup) != cgroup2fs ]]; then
  args=(systemd.unified_cgroup_hierarchy=0 SYSTEMD_CGROUP_ENABLE_LEGACY_FORCE=1)
fi
exec /usr/lib/systemd/systemd "${args[@]}"
