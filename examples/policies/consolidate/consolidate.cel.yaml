consolidate:
  description: Nodes that are little used are emptied, and pods fill the others.
  weight: 5 # enough to outvote the shipped resources policy, which spreads
  params:
    below_percent: 50

  vacate:
  - when: >-
      allocatable.all(name, allocatable[name] == 0 ||
        100.0 * double(requested[?name].orValue(0)) < double(params.below_percent) * double(allocatable[name]))
    message: the node is little used

  score: >-
    allocatable.cpu == 0 || allocatable.memory == 0 ? 0.0 : math.least(100.0, 100.0 * math.greatest(
      (double(requested.cpu) + double(requests.cpu)) / double(allocatable.cpu),
      (double(requested.memory) + double(requests.memory)) / double(allocatable.memory)))
