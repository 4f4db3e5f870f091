# Written by `make manifests` from deploy/chart/templates/access/flow-schema.yaml. Do not edit.
---
# Gives the lease the priority that kube-scheduler's has at the API server. Without this, on a busy
# server, renewals queue behind the scheduler's own binds and events until the leader loses the lease.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: policy-scheduler-lease
  labels:
    app.kubernetes.io/name: policy-scheduler
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 200
  distinguisherMethod: {type: ByUser}
  rules:
  - subjects:
    - kind: ServiceAccount
      serviceAccount: {name: policy-scheduler, namespace: policy-scheduler}
    resourceRules:
    - apiGroups: [coordination.k8s.io]
      resources: [leases]
      verbs: [get, create, update]
      namespaces: ["*"]
