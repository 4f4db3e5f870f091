rules:
  idiomatic:
    # The folder is flat so that it fits a ConfigMap.
    directory-package-mismatch:
      level: ignore
    # The scheduler finds rules by name.
    no-defined-entrypoint:
      level: ignore
  imports:
    # These come from data files, which Regal does not read.
    unresolved-reference:
      except-paths: [data.gpu_pod_sizes, data.quotas]
