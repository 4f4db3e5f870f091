# For /etc/kubernetes/manifests/policy-scheduler.yaml on each control-plane node.
apiVersion: v1
kind: Pod
metadata:
  name: policy-scheduler
  namespace: kube-system
  labels:
    app.kubernetes.io/name: policy-scheduler
spec:
  hostNetwork: true
  priorityClassName: system-node-critical
  priority: 2000001000 # the kubelet does not look the class up
  terminationGracePeriodSeconds: 45
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    seccompProfile: {type: RuntimeDefault}
  containers:
  - name: scheduler
    image: policy-scheduler:dev
    args:
    - --kubeconfig=/etc/kubernetes/policy-scheduler.conf
    - --authentication-kubeconfig=/etc/kubernetes/policy-scheduler.conf
    - --authorization-kubeconfig=/etc/kubernetes/policy-scheduler.conf
    - --policy-namespace=policy-scheduler
    - --leader-elect-resource-namespace=policy-scheduler
    - --bind-address=127.0.0.1
    - --secure-port=10269 # kube-scheduler has 10259 on this host
    - --kube-api-qps=200
    - --kube-api-burst=400
    startupProbe:
      httpGet: {scheme: HTTPS, host: 127.0.0.1, port: 10269, path: /livez}
      periodSeconds: 2
      timeoutSeconds: 5
      failureThreshold: 90
    livenessProbe:
      httpGet: {scheme: HTTPS, host: 127.0.0.1, port: 10269, path: /livez}
      timeoutSeconds: 5
      failureThreshold: 6
    readinessProbe:
      httpGet: {scheme: HTTPS, host: 127.0.0.1, port: 10269, path: /readyz}
      timeoutSeconds: 5
    resources:
      requests: {cpu: 250m, memory: 512Mi}
      limits: {memory: 2Gi}
    securityContext:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities: {drop: [ALL]}
    volumeMounts:
    - {name: kubeconfig, mountPath: /etc/kubernetes/policy-scheduler.conf, readOnly: true}
  volumes:
  - name: kubeconfig
    hostPath: {path: /etc/kubernetes/policy-scheduler.conf, type: File}
