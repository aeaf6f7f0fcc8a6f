# Three control-plane nodes in private subnets, behind a public load balancer.
# The benchmark adds the groups.
apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata:
  name: ha.example.com
spec:
  cloudProvider: aws
  kubernetesVersion: 1.34.3
  networkCIDR: 172.20.0.0/16
  networking: {cilium: {}}
  topology: {dns: {type: None}}
  api: {loadBalancer: {class: Network, type: Public}}
  kubernetesApiAccess: [0.0.0.0/0]
  subnets:
    - {name: a, zone: us-east-1a, type: Private, cidr: 172.20.32.0/19}
    - {name: b, zone: us-east-1b, type: Private, cidr: 172.20.64.0/19}
    - {name: c, zone: us-east-1c, type: Private, cidr: 172.20.96.0/19}
    - {name: utility-a, zone: us-east-1a, type: Utility, cidr: 172.20.0.0/22}
    - {name: utility-b, zone: us-east-1b, type: Utility, cidr: 172.20.4.0/22}
    - {name: utility-c, zone: us-east-1c, type: Utility, cidr: 172.20.8.0/22}
  etcdClusters:
    - name: main
      etcdMembers:
        - {name: a, instanceGroup: control-plane-a, encryptedVolume: true}
        - {name: b, instanceGroup: control-plane-b, encryptedVolume: true}
        - {name: c, instanceGroup: control-plane-c, encryptedVolume: true}
    - name: events
      etcdMembers:
        - {name: a, instanceGroup: control-plane-a, encryptedVolume: true}
        - {name: b, instanceGroup: control-plane-b, encryptedVolume: true}
        - {name: c, instanceGroup: control-plane-c, encryptedVolume: true}
