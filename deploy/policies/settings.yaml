# Changes to any policy, shipped ones included. To pack nodes, write:
#
#   settings:
#     resources: {params: {strategy: MostAllocated}}
settings: {}
