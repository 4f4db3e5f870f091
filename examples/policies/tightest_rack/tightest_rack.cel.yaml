tightest_rack:
  description: The pods of a marked Job start together, in the fullest rack that holds them all.
  params:
    annotation: example.com/one-rack
    rack_label: example.com/rack

  applies: >-
    owners.size() > 0 && owners[0].kind == 'Job' && has(owners[0].replicas) &&
    params.annotation in owners[0].annotations && owners[0].annotations[params.annotation] == 'true'

  gang: "{'name': owners[0].name, 'min': owners[0].replicas > 1 ? owners[0].replicas : 1, 'within': params.rack_label}"
