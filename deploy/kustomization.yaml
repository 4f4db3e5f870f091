# Install with: kubectl apply -k deploy
# docs/install.md explains the choices here, and how to change them.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: policy-scheduler

resources:
- access
- deployment.yaml
- availability.yaml
- service.yaml

# No image is published. Build the Dockerfile, and name the result here.
images:
- name: policy-scheduler
  newName: policy-scheduler
  newTag: dev

configMapGenerator:
- name: policies
  # kustomize takes no folder or pattern, so list each file.
  files:
  - policies/example.rego
  - policies/example_test.rego
  - policies/settings.yaml
  options:
    # A plain apply prunes nothing, so under a second name the old policies would stay in force.
    disableNameSuffixHash: true
    labels:
      policy-scheduler/policies: "true"
