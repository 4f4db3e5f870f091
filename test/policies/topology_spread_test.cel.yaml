topology_spread_test:
- name: a skew at the limit passes
  input:
    pod: &hard
      spec:
        topologySpreadConstraints:
        - {topologyKey: zone, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: web}}}
    counts: {'0': {has_domain: true, here: 2, min: 2, domains: 2, self: true}}
  expect: {applies: true, deny: [], score: null}
- name: a skew past the limit is refused
  input:
    pod: *hard
    counts: {'0': {has_domain: true, here: 3, min: 2, domains: 2, self: true}}
  expect: {deny: [&skewed "node(s) didn't match pod topology spread constraints"]}
- name: a pod that its selector misses adds nothing
  input:
    pod: *hard
    counts: {'0': {has_domain: true, here: 3, min: 2, domains: 2, self: false}}
  expect: {deny: []}
- name: a node without the key is refused
  input:
    pod: *hard
    counts: {'0': {has_domain: false}}
  expect: {deny: ["node(s) didn't match pod topology spread constraints (missing required label)"]}
- name: too few domains make the minimum 0, and the first failure gives the reason
  input:
    pod:
      spec:
        topologySpreadConstraints:
        - {topologyKey: zone, maxSkew: 1, minDomains: 3, whenUnsatisfiable: DoNotSchedule}
        - {topologyKey: rack, maxSkew: 1, whenUnsatisfiable: DoNotSchedule}
    counts:
      '0': {has_domain: true, here: 2, min: 2, domains: 2, self: true}
      '1': {has_domain: false}
  expect: {deny: [*skewed]}
- name: a soft constraint scores and never refuses
  input:
    pod: &soft
      spec:
        topologySpreadConstraints:
        - {topologyKey: zone, maxSkew: 2, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {app: web}}}
    counts: {'0': {has_domain: true, here: 10, feasible_domains: 2, self: true}}
  expect: {deny: [], score: 15} # 10 ln 4 + 1
- name: a node without a soft key has no score
  input:
    pod: *soft
    counts: {'0': {has_domain: false}}
  expect: {deny: [], score: null}
- name: the system defaults score a node without a zone by its own pods
  input:
    spread_selector: &web {matchLabels: {app: web}}
    counts:
      '0': {has_domain: true, on_node: 2, feasible_nodes: 3}
      '1': {has_domain: false}
  expect: {applies: true, deny: [], score: 5} # 2 ln 5 + 2
- name: under the system defaults, nodes without a zone are one more domain
  input:
    spread_selector: *web
    counts:
      '0': {has_domain: true, on_node: 0, feasible_nodes: 4}
      '1': {has_domain: true, here: 10, feasible_domains: 2, feasible_keyless: 2}
  expect: {score: 22} # 2 + 10 ln 5 + 4
- name: a question takes the pod's label values, its node policies and the keys of its own kind
  input:
    pod:
      metadata: {labels: {app: web, version: v2}}
      spec:
        topologySpreadConstraints:
        - topologyKey: zone
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {app: web}}
          matchLabelKeys: [version, absent]
          nodeAffinityPolicy: Ignore
          nodeTaintsPolicy: Honor
        - {topologyKey: rack, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway, labelSelector: {}}
    counts: {'0': {}, '1': {}}
  expect:
    counts:
      '0':
        selector: {matchLabels: {app: web}, matchExpressions: [{key: version, operator: In, values: [v2]}]}
        topology_key: zone
        node_selector: {matchExpressions: [{key: zone, operator: Exists}]}
        honor_taints: true
      '1':
        topology_key: rack
        node_selector: {matchExpressions: [{key: rack, operator: Exists}]}
        honor_node_affinity: true
- name: listed defaults can refuse
  input:
    spread_selector: *web
    counts: {'0': {has_domain: true, here: 1, min: 0, domains: 2, self: true}}
  params:
    defaulting_type: List
    default_constraints: [{topologyKey: zone, maxSkew: 1, whenUnsatisfiable: DoNotSchedule}]
  expect: {deny: [*skewed], score: null}
- name: an empty list turns the defaults off
  input: {spread_selector: *web}
  params: {defaulting_type: List}
  expect: {deny: [], score: null}
- name: an empty derived selector gives no defaults
  input: {spread_selector: {}}
  expect: {applies: false}
- name: missing input
  expect: {applies: false, deny: [], score: null}
