maintenance_windows:
  objects: {apiVersion: ops.example.com/v1, kind: MaintenanceWindow}
