package controlplane

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"
)

// StorePods writes up to 128 pods straight into etcd, for a fraction of the CPU that creating them takes.
// Nothing is defaulted or validated.
func (cp *ControlPlane) StorePods(ctx context.Context, pods []*corev1.Pod) error {
	type put struct {
		Key   []byte `json:"key"`
		Value []byte `json:"value"`
	}
	type operation struct {
		Put put `json:"requestPut"`
	}
	var txn struct {
		Success []operation `json:"success"`
	}
	codec := scheme.Codecs.EncoderForVersion(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme), corev1.SchemeGroupVersion)
	for _, pod := range pods {
		value, err := runtime.Encode(codec, pod)
		if err != nil {
			return err
		}
		txn.Success = append(txn.Success, operation{put{[]byte("/registry/pods/" + pod.Namespace + "/" + pod.Name), value}})
	}
	body, _ := json.Marshal(txn) // bytes always encode
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, cp.etcdURL+"/v3/kv/txn", bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("store pods: %s: %s", response.Status, answer)
	}
	return err
}
