apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 4
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      schedulerName: policy-scheduler
      nodeSelector: {pool: workers}
      containers:
      - name: web
        image: nginx
        resources:
          requests: {cpu: "1", memory: 1Gi}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: nightly-report
spec:
  schedule: "0 2 * * *"
  jobTemplate:
    spec:
      template:
        spec:
          schedulerName: policy-scheduler
          restartPolicy: Never
          containers:
          - name: report
            image: busybox
            resources:
              requests: {cpu: "2", memory: 2Gi}
---
apiVersion: v1
kind: Pod
metadata:
  name: trainer
spec:
  schedulerName: policy-scheduler
  tolerations:
  - {key: gpu, operator: Exists}
  containers:
  - name: trainer
    image: python
    resources:
      requests: {cpu: "4", memory: 16Gi}
      limits: {nvidia.com/gpu: "1"}
---
# Too large for the workers, and policies/databases.rego keeps it off the spot node.
apiVersion: v1
kind: Pod
metadata:
  name: staging-db
  labels: {tier: db, environment: staging}
spec:
  schedulerName: policy-scheduler
  containers:
  - name: db
    image: postgres
    resources:
      requests: {cpu: "8", memory: 8Gi}
