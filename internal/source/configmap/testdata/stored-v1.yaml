# Clusters hold copies in this form. Never change this file; add one for each new format.
apiVersion: v1
kind: ConfigMap
metadata:
  name: guard-last-good-9ff895eceb
  namespace: kube-system
  labels:
    policy-scheduler/policies: last-good
  annotations:
    policy-scheduler/format: "1"
    policy-scheduler/source-version: "412"
  ownerReferences:
  - {apiVersion: v1, kind: ConfigMap, name: guard, uid: 6f1b1d0e-3c57-4b0e-9a39-0c2f6f4f7a11}
binaryData:
  files.tar.gz: H4sIAAAAAAAAA+3TwUrEMBAG4J77FENPeolJm7rgwXcZmrFWJVOSlEWWfXe7ehD24HqpsvB/l4FMIAmZf1w4BZNk1GozdnXv/WddnVfr2l3l+s513nd+t64713tbkd3uSt+WXDgRVUm1/LTvUv9KzTy88iiUh2cJy5skM54moq6DxHcaNBaeYqYmapCbfEt7SUJFlYJwamh6osCFzZymQbLJsxZ6JFf/97Pgl74+7o732bxkjZuccSn/1vmz/Ld92yP/f+HQnDLbPFB7RGgBAAAAAAAAAAAAAAAAAAAArtAHsUPALgAoAAA=
