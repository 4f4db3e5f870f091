cel_allocatable:
  description: No resource that a node offers passes nine tenths.
  deny:
  - when: >-
      allocatable.exists(r, 10 * (requested[?r].orValue(0) + requests[?r].orValue(0)) > 9 * allocatable[r])
    message: node(s) were nearly full
