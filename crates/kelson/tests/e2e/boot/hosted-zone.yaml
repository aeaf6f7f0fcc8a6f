# Nearly everything is left to the defaults: public DNS, no load balancer, no word on encryption.
apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata:
  name: named.example.com
spec:
  cloudProvider: aws
  kubernetesVersion: v1.34.3
  kubernetesApiAccess: [0.0.0.0/0]
  networking:
    cni: {}
  subnets:
    - {name: only, type: Public, zone: us-east-2b}
  etcdClusters:
    - name: main
      etcdMembers: [{name: b, instanceGroup: master-b}]
    - name: events
      etcdMembers: [{name: b, instanceGroup: master-b}]
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: master-b
  labels: {kops.k8s.io/cluster: named.example.com}
spec: {role: Master, subnets: [only]}
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: workers
  labels: {kops.k8s.io/cluster: named.example.com}
spec: {role: Node, minSize: 1, maxSize: 1, subnets: [only]}
