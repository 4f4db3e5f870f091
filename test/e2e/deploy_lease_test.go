package e2e

import (
	"context"
	"fmt"
	"net/http"

	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// checkLeasePriority asks the server, as the service account, at which priority level it serves the lease.
func (in *installation) checkLeasePriority() {
	in.t.Helper()
	levels := in.Client.FlowcontrolV1().PriorityLevelConfigurations()
	level, err := levels.Get(in.t.Context(), "leader-election", metav1.GetOptions{})
	must(in.t, err)
	config, err := clientcmd.BuildConfigFromFlags("", in.kubeconfig)
	must(in.t, err)
	client, err := rest.HTTPClientFor(config)
	must(in.t, err)
	url := fmt.Sprintf("%s/apis/coordination.k8s.io/v1/namespaces/%s/leases/%s", config.Host, installed, installed)
	eventually(in.t, func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return err
		}
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		got := response.Header.Get(flowcontrolv1.ResponseHeaderMatchedPriorityLevelConfigurationUID)
		_ = response.Body.Close()
		if got != string(level.UID) {
			return fmt.Errorf("the lease is served at the level with UID %q, not at leader-election", got)
		}
		return nil
	})
}
