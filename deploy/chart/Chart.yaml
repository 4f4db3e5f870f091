apiVersion: v2
name: policy-scheduler
description: A Kubernetes scheduler whose placement rules are hot-reloaded Rego or CEL files.
type: application
version: 0.1.0
# The image's default tag.
appVersion: dev
