# Written by `make manifests` from deploy/chart/templates/service.yaml. Do not edit.
---
# Headless, because each replica has its own metrics and must be scraped by itself.
apiVersion: v1
kind: Service
metadata:
  name: policy-scheduler
  namespace: policy-scheduler
  labels:
    app.kubernetes.io/name: policy-scheduler
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: policy-scheduler
  ports:
  - {name: https, port: 10259, targetPort: https}
