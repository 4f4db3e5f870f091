return_to_spot:
  description: Pods that prefer spot nodes go there, and return there when there is room again.
  weight: 10
  params:
    label: karpenter.sh/capacity-type
    value: spot

  applies: "pod.metadata.?labels.?capacity.orValue('') == 'spot'"

  variables:
  - {name: spot, expression: "node.metadata.?labels[?params.label].orValue('') == params.value"}

  move:
  - when: "!variables.spot"
    message: the pod belongs on a spot node

  score: "variables.spot ? 100 : 0"
