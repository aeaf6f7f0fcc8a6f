apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
# The cgroup version, the swap and the disk are the host's.
failCgroupV1: false
failSwapOn: false
evictionHard:
  nodefs.available: 0%
  nodefs.inodesFree: 0%
  imagefs.available: 0%
  imagefs.inodesFree: 0%
# With no registry, an image that is collected is gone.
imageGCHighThresholdPercent: 100
