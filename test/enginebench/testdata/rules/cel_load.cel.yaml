cel_load:
  description: Judge a node by its measured load with the pod added, beside the busiest node.
  weight: 5
  variables:
  - name: busiest
    expression: data.load.map(name, data.load[name].cpu).max()
  - name: expected
    expression: double(data.load[node.metadata.name].cpu) + double(requests.cpu) / double(allocatable.cpu)
  deny:
  - when: variables.expected > variables.busiest
    message: node(s) would be the busiest
  score: math.greatest(0, 100 - int(100.0 * variables.expected))
