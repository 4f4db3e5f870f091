cel_spare_bandwidth:
  description: Prefer the most bandwidth left.
  normalize: range
  variables:
  - {name: free, expression: "quantity(node.metadata.annotations['example.com/free-bandwidth'])"}
  - {name: wanted, expression: "quantity(pod.metadata.annotations['example.com/bandwidth'])"}
  score: variables.free.sub(variables.wanted).asApproximateFloat() / 1e6
