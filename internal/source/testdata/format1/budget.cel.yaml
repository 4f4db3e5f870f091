budget:
  description: Refuses pools that cost too much, and prefers cheap ones.
  normalize: max_reversed
  params: {most: 100}
  variables:
  - {name: price, expression: "data.prices[?node.metadata.labels[?'pool'].orValue('')].orValue(0)"}
  deny:
  - {when: variables.price > params.most, message: node(s) cost too much}
  score: variables.price
