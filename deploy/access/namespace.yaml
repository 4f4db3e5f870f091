# Whoever can write ConfigMaps here decides where pods go, and whoever can
# create pods here can act as the scheduler. Keep other workloads out.
apiVersion: v1
kind: Namespace
metadata:
  name: policy-scheduler
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
