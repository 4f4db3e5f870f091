package facts

// KubernetesVersion is a release of Kubernetes.
type KubernetesVersion struct {
	Major int64 `json:"major" doc:"Always 1."`
	Minor int64 `json:"minor" doc:"The 36 of 1.36."`
}
