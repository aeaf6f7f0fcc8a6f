# A cluster that survives the loss of a zone: three control-plane nodes and three workers in
# private subnets, behind a public load balancer. Each add-on has an IAM role of its own.
# kOps reads this file too.
apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata:
  name: ha.k8s.local
spec:
  cloudProvider: aws
  kubernetesVersion: 1.34.3

  networkCIDR: 10.30.0.0/16
  subnets:
    - { name: private-a, type: Private, zone: us-east-2a, cidr: 10.30.32.0/19 }
    - { name: private-b, type: Private, zone: us-east-2b, cidr: 10.30.64.0/19 }
    - { name: private-c, type: Private, zone: us-east-2c, cidr: 10.30.96.0/19 }
    # These hold the load balancer and a NAT gateway for each zone.
    - { name: utility-a, type: Utility, zone: us-east-2a, cidr: 10.30.0.0/24 }
    - { name: utility-b, type: Utility, zone: us-east-2b, cidr: 10.30.1.0/24 }
    - { name: utility-c, type: Utility, zone: us-east-2c, cidr: 10.30.2.0/24 }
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

  # On AWS, name a bucket of yours whose objects anyone may read. It is not the state bucket.
  serviceAccountIssuerDiscovery:
    discoveryStore: s3://example-discovery/ha.k8s.local
    enableAWSOIDCProvider: true
  iam:
    useServiceAccountExternalPermissions: true

  etcdClusters:
    - name: main
      etcdMembers:
        - { name: a, instanceGroup: control-plane-a, encryptedVolume: true }
        - { name: b, instanceGroup: control-plane-b, encryptedVolume: true }
        - { name: c, instanceGroup: control-plane-c, encryptedVolume: true }
    - name: events
      etcdMembers:
        - { name: a, instanceGroup: control-plane-a, encryptedVolume: true }
        - { name: b, instanceGroup: control-plane-b, encryptedVolume: true }
        - { name: c, instanceGroup: control-plane-c, encryptedVolume: true }
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: control-plane-a
  labels:
    kops.k8s.io/cluster: ha.k8s.local
spec:
  role: Master
  machineType: m6i.large
  subnets: [private-a]
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: control-plane-b
  labels:
    kops.k8s.io/cluster: ha.k8s.local
spec:
  role: Master
  machineType: m6i.large
  subnets: [private-b]
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: control-plane-c
  labels:
    kops.k8s.io/cluster: ha.k8s.local
spec:
  role: Master
  machineType: m6i.large
  subnets: [private-c]
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: workers
  labels:
    kops.k8s.io/cluster: ha.k8s.local
spec:
  role: Node
  machineType: m6i.large
  minSize: 3
  maxSize: 6
  subnets: [private-a, private-b, private-c]
