least_served_test:
- name: the more a team uses, the lower its rank
  input: {pod: {metadata: {labels: {team: red}}}, counts: {team: {total: 3000}}}
  expect:
    queue_rank: -300000
    counts: {team: {selector: {team: red}, namespace_selector: {}, sum: cpu}}
- name: a weight divides the use
  input: {pod: {metadata: {labels: {team: red}}}, counts: {team: {total: 3000}}}
  params: {weights: {red: 2}}
  expect: {queue_rank: -150000}
- name: a pod without a team is not ranked
  expect: {applies: false}
