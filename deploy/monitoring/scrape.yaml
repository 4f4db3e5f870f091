# For a Prometheus that runs in the cluster, with an account bound to policy-scheduler-metrics-reader.
scrape_configs:
- job_name: policy-scheduler
  scheme: https
  authorization: {credentials_file: /var/run/secrets/kubernetes.io/serviceaccount/token}
  # The certificate is self-signed. With --tls-cert-file, give ca_file and server_name instead.
  tls_config: {insecure_skip_verify: true}
  # The Service is headless, so its name lists every replica.
  # It has A records in an IPv4 cluster and AAAA records in an IPv6 one. It has one family, so no replica is listed twice.
  dns_sd_configs:
  - {names: [policy-scheduler.policy-scheduler.svc.cluster.local], type: A, port: 10259}
  - {names: [policy-scheduler.policy-scheduler.svc.cluster.local], type: AAAA, port: 10259}
