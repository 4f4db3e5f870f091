# The namespace and the permissions, shared by the Deployment and the static pod.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: policy-scheduler

resources:
- namespace.yaml
- scheduler.yaml
- metrics-reader.yaml
- flow-schema.yaml

configurations:
- references.yaml
