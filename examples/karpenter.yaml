# One control-plane node, and workers that Karpenter launches: one that is always there, and Spot
# machines for the pods that ask for them. kOps reads this file too.
#
#   kelson apply -f examples/karpenter.yaml --yes --state s3://BUCKET
apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata:
  name: karpenter.k8s.local
spec:
  cloudProvider: aws
  kubernetesVersion: 1.34.3
  karpenter:
    enabled: true
  # Karpenter has a role of its own. Name a bucket of yours whose objects may be public.
  serviceAccountIssuerDiscovery:
    discoveryStore: s3://example-discovery/karpenter.k8s.local
    enableAWSOIDCProvider: true
  iam:
    useServiceAccountExternalPermissions: true

  networkCIDR: 10.20.0.0/16
  subnets:
    - name: public-a
      type: Public
      zone: us-east-2a
      cidr: 10.20.0.0/20
  networking:
    cilium: {}

  topology:
    dns:
      type: None
  api:
    loadBalancer:
      class: Network
      type: Public
  # Who may reach the API. On AWS, narrow this to your own addresses.
  kubernetesApiAccess:
    - 0.0.0.0/0

  etcdClusters:
    - name: main
      etcdMembers:
        - name: a
          instanceGroup: control-plane-a
          encryptedVolume: true
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: control-plane-a
  labels:
    kops.k8s.io/cluster: karpenter.k8s.local
spec:
  role: Master
  machineType: t3.large
  subnets: [public-a]
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: steady
  labels:
    kops.k8s.io/cluster: karpenter.k8s.local
spec:
  role: Node
  manager: Karpenter
  machineType: t3.medium
  # With a minSize the pool is static: it has exactly this many machines.
  minSize: 1
  subnets: [public-a]
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: batch
  labels:
    kops.k8s.io/cluster: karpenter.k8s.local
  annotations:
    kelson/disruption: |
      consolidationPolicy: WhenEmpty
      consolidateAfter: 5m
      budgets:
        - nodes: 20%
        - {nodes: 0, reasons: [Drifted], schedule: "0 8 * * mon-fri", duration: 10h}
spec:
  role: Node
  manager: Karpenter
  maxSize: 20
  mixedInstancesPolicy:
    instances: [m6i.large, m6a.large, m7i.large]
    onDemandAboveBase: 0
  nodeLabels:
    example.com/work: batch
  taints:
    - example.com/work=batch:NoSchedule
  subnets: [public-a]
