# node-image.sh assembles the build context.
ARG BASE
FROM ${BASE}

COPY generated/ /
COPY containerd.toml /etc/containerd/config.toml
COPY cni.conflist.tmpl /etc/containerd/
COPY kubelet.conf /etc/kubernetes/kubelet.conf.d/50-node.conf
COPY kubelet.service preload-images.service /etc/systemd/system/
COPY default-cni.yaml /kind/manifests/
COPY boot.sh /usr/local/bin/

# The node is privileged and shares the host's kernel and devices, so the units
# that would configure those are masked.
ARG PAUSE_IMAGE
RUN sed -i "s|@PAUSE_IMAGE@|${PAUSE_IMAGE}|" /etc/containerd/config.toml \
 && systemctl enable containerd.service kubelet.service \
 && systemctl set-default multi-user.target \
 && systemctl mask getty.target timers.target systemd-binfmt.service \
      systemd-modules-load.service systemd-sysctl.service systemd-pstore.service

# systemd reads this variable to learn that it is in a container, and takes
# SIGRTMIN+3 as the request to shut down.
ENV container=docker
STOPSIGNAL SIGRTMIN+3
ENTRYPOINT ["/bin/bash", "/usr/local/bin/boot.sh"]
