free_vram:
  description: GPU pods prefer the node with the most free video memory.
  weight: 5
  normalize: max
  params:
    resource: nvidia.com/gpu

  applies: requests[?params.resource].orValue(0) > 0

  score: math.greatest(0.0, double(data.?free_vram_mib[?node.metadata.name].orValue(0)))
