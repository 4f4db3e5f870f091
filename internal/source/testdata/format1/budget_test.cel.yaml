budget_test:
- name: refuses a dear pool
  input:
    node: {metadata: {labels: {pool: gpu}}}
  params: {most: 50}
  expect: {deny: [node(s) cost too much], score: 90}
