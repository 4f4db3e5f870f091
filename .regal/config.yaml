rules:
  idiomatic:
    # The folder is flat so that it fits a ConfigMap.
    directory-package-mismatch:
      level: ignore
    # The scheduler finds rules by name.
    no-defined-entrypoint:
      level: ignore
