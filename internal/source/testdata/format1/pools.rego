package pools

of(node) := node.metadata.labels.pool
