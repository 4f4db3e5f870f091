coscheduling_groups:
  objects: {apiVersion: scheduling.x-k8s.io/v1alpha1, kind: PodGroup}
