# A cluster in which every add-on is on and every list has an item, so that each field has a say.
apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata: {name: all.example.com}
spec:
  kubernetesVersion: 1.34.3
  networkID: vpc-1
  networkCIDR: 172.20.0.0/16
  networking: {}
  subnets:
  - name: spare
    zone: us-east-1b
    type: Private
    cidr: 172.20.64.0/19
    additionalRoutes: [{cidr: 192.168.0.0/24, target: pcx-1}]
  - {name: a, zone: us-east-1a, type: Public, cidr: 172.20.32.0/19}
  api:
    loadBalancer:
      class: Network
      sslCertificate: arn:aws:acm:us-east-1:123456789012:certificate/1
      accessLog: {bucket: logs}
      subnets: [{name: a}]
  etcdClusters:
  - name: main
    etcdMembers: [{name: a, instanceGroup: member}]
    manager: {env: [{name: ETCD_QUOTA_BACKEND_BYTES, value: "1"}]}
  iam:
    serviceAccountExternalPermissions: [{name: app, namespace: shop, aws: {}}]
  serviceAccountIssuerDiscovery: {discoveryStore: "s3://issuer", enableAWSOIDCProvider: true}
  kubeAPIServer: {serviceAccountIssuer: "https://issuer.example.com", env: [{name: A}]}
  egressProxy: {httpProxy: {host: proxy}}
  containerd: {nvidiaGPU: {enabled: true}}
  fileAssets: [{name: file, content: aGk=}]
  hooks: [{name: hook, execContainer: {image: busybox}}]
  warmPool: {enableLifecycleHook: true}
  authentication: {aws: {}}
  awsLoadBalancerController: {enabled: true}
  certManager: {enabled: true}
  clusterAutoscaler: {enabled: true}
  externalDns: {provider: external-dns}
  karpenter: {enabled: true}
  kubeDNS: {nodeLocalDNS: {enabled: true}}
  metricsServer: {enabled: true}
  nodeProblemDetector: {enabled: true}
  podIdentityWebhook: {enabled: true}
  snapshotController: {enabled: true}
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: {name: nodes}
spec:
  role: Node
  machineType: g5.xlarge
  volumes: [{device: /dev/xvdd, size: 10}]
  volumeMounts: [{device: /dev/xvdd, filesystem: ext4, path: /data}]
  additionalUserData: [{name: setup.sh, type: text/x-shellscript, content: "true"}]
  fileAssets: [{name: own, content: aGk=}]
  hooks: [{name: own, execContainer: {image: busybox}}]
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: {name: member}
spec: {role: Master, subnets: [a]}
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: {name: bastions}
spec: {role: Bastion, subnets: [a]}
