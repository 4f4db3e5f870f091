# Headless, because each replica has its own metrics and must be scraped by itself.
apiVersion: v1
kind: Service
metadata:
  name: policy-scheduler
  labels:
    app.kubernetes.io/name: policy-scheduler
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: policy-scheduler
  ports:
  - {name: https, port: 10259, targetPort: https}
