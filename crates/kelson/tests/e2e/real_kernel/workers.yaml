apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: workers
  labels:
    kops.k8s.io/cluster: minimal.k8s.local
spec:
  role: Node
  machineType: t3.medium
  minSize: 1
  maxSize: 1
  subnets: [public-a]
  cloudLabels: { kelson-sandbox/machine: qemu }
  volumes: [{ device: /dev/xvdd, size: 1, type: gp3 }]
  # The one volume by both of its names: udev's, and the kernel's if the root comes first.
  volumeMounts:
    - { device: /dev/xvdd, filesystem: ext4, path: /data }
    - { device: /dev/nvme1n1, filesystem: ext4, path: /by-number }
  # systemd's own 50-pid-max.conf sets this too.
  sysctlParameters: ["kernel.pid_max = 123456"]
  kubelet:
    kubeReserved: { memory: 768Mi }
    kubeReservedCgroup: /podruntime
    kubeletCgroups: /podruntime
    runtimeCgroups: /podruntime
    enforceNodeAllocatable: pods,kube-reserved
  hooks:
    - name: registry
      manifest: ExecStart=/usr/bin/docker-registry serve /srv/registry/config.yaml
  fileAssets:
    - name: hardening
      path: /etc/sysctl.d/60-hardening.conf
      content: net.ipv4.ip_forward = 0
    - name: registry
      path: /srv/registry/config.yaml
      content: |
        version: 0.1
        http: { addr: "127.0.0.1:5000" }
        storage: { filesystem: { rootdirectory: /srv/registry/images } }
        auth: { htpasswd: { realm: registry, path: /srv/registry/htpasswd } }
    # The password is "sesame".
    - name: htpasswd
      path: /srv/registry/htpasswd
      content: puller:$2b$04$kelsonkelsonkelsonkele54NYZ.DDxx9Y3agPjEnhcr6gZB2jZf2
