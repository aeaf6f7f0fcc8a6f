# OpenShift's installer reads this file too. kelson makes upstream Kubernetes of the same shape,
# which is not OpenShift: three control-plane nodes and one worker in private subnets, a private hosted zone,
# and a bootstrap machine that is removed again.
#
#   kelson apply -f examples/install-config.yaml --kubernetes-version 1.34.3 --yes --sandbox
#   kelson convert -f examples/install-config.yaml    # the kOps manifest that it stands for
apiVersion: v1
# On AWS, this needs a public hosted zone. With `publish: Internal` it needs none.
baseDomain: example.com
metadata:
  name: demo
controlPlane:
  name: master
  replicas: 3
compute:
  - name: worker
    replicas: 1
networking:
  machineNetwork:
    - cidr: 10.0.0.0/16
  clusterNetwork:
    - cidr: 10.128.0.0/14
      hostPrefix: 23
  serviceNetwork:
    - 172.30.0.0/16
platform:
  aws:
    region: us-east-2
    userTags:
      team: platform
    defaultMachinePlatform:
      type: t3.medium
      zones: [us-east-2a, us-east-2b, us-east-2c]
      rootVolume:
        size: 40
publish: External
# OpenShift's installer needs one. kelson neither stores nor prints it.
pullSecret: ""
