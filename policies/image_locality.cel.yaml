image_locality:
  description: A pod prefers nodes that already hold its images.

  applies: size(images) > 0

  variables:
  # Up to 23 MiB scores 0, and 1000 MiB for each container scores 100.
  - name: low
    expression: 23 * 1024 * 1024
  - name: high
    expression: 1000 * 1024 * 1024 * size(images)

  # An image counts by the share of nodes that hold it, so that pods do not pile up on the first to pull it.
  - name: held
    expression: >-
      images.map(image, image.nodes == 0 ? 0 : int(math.least(
        double(node_images[?image.name].orValue(0)) * (double(image.nodes) / double(cluster_nodes)),
        double(variables.high)))).sum()

  score: >-
    100 * (math.least(math.greatest(variables.held, variables.low), variables.high) - variables.low) /
    (variables.high - variables.low)
