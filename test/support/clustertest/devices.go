package clustertest

import (
	"fmt"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// SharedSlice gives a node the shareable devices gpu-0, gpu-1 and so on, with these amounts of memory.
func SharedSlice(node string, memory ...string) *resourcev1.ResourceSlice {
	slice := Slice(node)
	slice.Spec.Devices = nil
	for i, amount := range memory {
		slice.Spec.Devices = append(slice.Spec.Devices, resourcev1.Device{
			Name:                     fmt.Sprint("gpu-", i),
			AllowMultipleAllocations: new(true),
			Capacity:                 map[resourcev1.QualifiedName]resourcev1.DeviceCapacity{"memory": {Value: resource.MustParse(amount)}},
		})
	}
	return slice
}

// Share is an unallocated claim for some memory of one device, in the default namespace.
func Share(name, memory string) *resourcev1.ResourceClaim {
	claim := DeviceClaim(name, "")
	claim.Spec.Devices.Requests[0].Exactly.Capacity = &resourcev1.CapacityRequirements{
		Requests: map[resourcev1.QualifiedName]resource.Quantity{"memory": resource.MustParse(memory)},
	}
	return claim
}
