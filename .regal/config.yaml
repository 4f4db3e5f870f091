rules:
  idiomatic:
    # A policy folder is flat, so that it fits a ConfigMap.
    directory-package-mismatch:
      level: ignore
    # The scheduler finds a policy's rules by name.
    no-defined-entrypoint:
      level: ignore
