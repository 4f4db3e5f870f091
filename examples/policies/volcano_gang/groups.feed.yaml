volcano_groups:
  objects: {apiVersion: scheduling.volcano.sh/v1beta1, kind: PodGroup}
