package facts

import (
	"math"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// AmountOf rounds up to millicores or base units, and saturates.
func AmountOf(name corev1.ResourceName, quantity resource.Quantity) int64 {
	scale, perUnit := resource.Scale(0), 1.0
	if name == corev1.ResourceCPU {
		scale = resource.Milli
		perUnit = 1000
	}
	rough := quantity.AsApproximateFloat64() * perUnit // spares most quantities the exact comparison
	switch {
	case quantity.Sign() <= 0:
		return 0
	case rough > 1e19, rough > 9e18 && quantity.Cmp(*resource.NewScaledQuantity(math.MaxInt64, scale)) > 0:
		return math.MaxInt64
	}
	return quantity.ScaledValue(scale)
}

// Plus adds amounts that are not negative, and saturates.
func Plus(a, b int64) int64 {
	if sum := a + b; sum >= a {
		return sum
	}
	return math.MaxInt64
}

// IsSidecar reports whether an init container runs for the pod's whole life.
func IsSidecar(c *corev1.Container) bool {
	return c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways
}
