# The smallest useful cluster: one control-plane node and two workers, in one public subnet.
# It needs no DNS zone. kOps reads this file too.
#
#   kelson apply -f examples/minimal.yaml --yes --sandbox            # on this machine
#   kelson apply -f examples/minimal.yaml --yes --state s3://BUCKET  # on AWS
apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata:
  name: minimal.k8s.local
spec:
  cloudProvider: aws
  kubernetesVersion: 1.34.3

  networkCIDR: 10.20.0.0/16
  subnets:
    - name: public-a
      type: Public
      zone: us-east-2a
      cidr: 10.20.0.0/20
  networking:
    kubenet: {}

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
    - name: events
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
    kops.k8s.io/cluster: minimal.k8s.local
spec:
  role: Master
  machineType: t3.medium
  subnets: [public-a]
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: workers
  labels:
    kops.k8s.io/cluster: minimal.k8s.local
spec:
  role: Node
  machineType: t3.medium
  minSize: 2
  maxSize: 2
  subnets: [public-a]
