rules:
  idiomatic:
    # The folder is flat so that it fits a ConfigMap.
    directory-package-mismatch:
      level: ignore
    # The scheduler finds rules by name.
    no-defined-entrypoint:
      level: ignore
  imports:
    # These come from data files and feeds, which Regal does not read.
    unresolved-reference:
      except-paths: [data.coscheduling_groups, data.gpu_pod_sizes, data.maintenance_windows, data.organisations, data.quotas, data.volcano_groups]
