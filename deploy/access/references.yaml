# Tells kustomize that the FlowSchema names the service account, so that it follows an overlay's namespace and prefix.
nameReference:
- kind: ServiceAccount
  fieldSpecs:
  - {kind: FlowSchema, path: spec/rules/subjects/serviceAccount/name}
namespace:
- {kind: FlowSchema, path: spec/rules/subjects/serviceAccount/namespace}
