# A cluster with every add-on that can be had together, and the user's own of each kind.
apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata:
  name: everything.example.com
  annotations:
    kelson/addon.metrics-server: |
      version: 3.13.0
      values: {replicas: 5, args: null}
    kelson/addon.podinfo: |
      repository: oci://registry.example.com/charts
      chart: podinfo
      version: 6.0.0
      namespace: demo
spec:
  kubernetesVersion: 1.34.3
  dnsZone: Z0123456789ABCDEFGHIJ
  cloudLabels: {team: platform}
  networking:
    cilium: {ipam: eni}
  subnets:
  - {name: a, zone: us-east-1a, type: Public}
  etcdClusters:
  - name: main
    etcdMembers: [{name: a, instanceGroup: control-plane}]
  serviceAccountIssuerDiscovery:
    discoveryStore: s3://example-issuer/everything
    enableAWSOIDCProvider: true
  iam:
    allowContainerRegistry: true
    serviceAccountExternalPermissions:
    - name: reader
      namespace: team-*
      aws:
        inlinePolicy: '[{"Effect": "Allow", "Action": "s3:ListAllMyBuckets", "Resource": "*"}]'
  authentication:
    aws:
      backendMode: CRD
      identityMappings: [{arn: "arn:aws:iam::123456789012:role/admin", username: admin, groups: [admins]}]
  awsLoadBalancerController: {enabled: true, enableShield: true, enableWAF: true, enableWAFv2: true}
  certManager: {enabled: true, hostedZoneIDs: [Z0123456789ABCDEFGHIJ]}
  clusterAutoscaler: {enabled: true, expander: priority}
  containerd:
    nvidiaGPU: {enabled: true}
  externalDns: {provider: external-dns}
  karpenter: {enabled: true}
  kubeDNS:
    nodeLocalDNS: {enabled: true}
  metricsServer: {enabled: true}
  nodeProblemDetector: {enabled: true}
  podIdentityWebhook: {enabled: true}
  snapshotController: {enabled: true, installDefaultClass: true}
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: {name: control-plane}
spec: {role: Master, machineType: t3.large, subnets: [a]}
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: {name: nodes}
spec: {role: Node, machineType: g5.xlarge, subnets: [a]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: greeting}
data: {text: hello}
