settings:
  guard:
    mode: enforce
    params: {also_closed: [legacy]}
  budget:
    weight: 3
    profiles: [ours]
    params: {most: 50}
