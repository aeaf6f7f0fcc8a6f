---
apiVersion: cloudcredential.openshift.io/v1
kind: CredentialsRequest
metadata: {name: registry, namespace: openshift-cloud-credential-operator}
spec:
  secretRef: {name: cloud-credentials, namespace: images}
  serviceAccountNames: [registry, pruner]
  providerSpec:
    apiVersion: cloudcredential.openshift.io/v1
    kind: AWSProviderSpec
    statementEntries: [{effect: Allow, action: [s3:GetObject], resource: 'arn:aws:s3:::images/*'}]
