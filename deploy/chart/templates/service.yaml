# Headless, because each replica has its own metrics and must be scraped by itself.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "policy-scheduler.name" . }}
  namespace: {{ include "policy-scheduler.namespace" . }}
  labels:
    {{- include "policy-scheduler.labels" $ | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: policy-scheduler
  ports:
  - {name: https, port: 10259, targetPort: https}
