return_to_spot_test:
- name: a pod on an on-demand node is asked to move
  input: {pod: {metadata: {labels: {capacity: spot}}}}
  expect: {move: [the pod belongs on a spot node], score: 0}
- name: one on a spot node is not
  input:
    pod: {metadata: {labels: {capacity: spot}}}
    node: {metadata: {labels: {karpenter.sh/capacity-type: spot}}}
  expect: {move: [], score: 100}
- name: other pods are left alone
  expect: {applies: false}
