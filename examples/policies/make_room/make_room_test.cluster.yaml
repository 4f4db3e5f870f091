make_room_cluster_test:
- name: one pod moves, and the large one starts
  files: [../../clusters/make_room.yaml]
  moves: true
  expect:
  - {pod: train, node: gpu-2}
  - {pods: app=serve, perNode: {gpu-1: 3}}
