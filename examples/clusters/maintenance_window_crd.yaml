# The kind that the example policy maintenance_window reads.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: maintenancewindows.ops.example.com
spec:
  group: ops.example.com
  scope: Cluster
  names: {kind: MaintenanceWindow, plural: maintenancewindows}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        required: [spec]
        properties:
          spec:
            type: object
            required: [nodeSelector, start, end]
            properties:
              nodeSelector: {type: object, additionalProperties: {type: string}}
              start: {type: string, format: date-time}
              end: {type: string, format: date-time}
