# Gives the scheduler's permissions to the user in the static pod's kubeconfig.
# pod.yaml is not applied: copy it to the kubelet's folder, as docs/install.md shows.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
- ../access

patches:
- target: {kind: "(Cluster)?RoleBinding"}
  patch: |
    - op: add
      path: /subjects/-
      value: {apiGroup: rbac.authorization.k8s.io, kind: User, name: policy-scheduler}
- target: {kind: FlowSchema}
  patch: |
    - op: add
      path: /spec/rules/0/subjects/-
      value: {kind: User, user: {name: policy-scheduler}}
