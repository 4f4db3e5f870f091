package e2e

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// webhookPatch does to a pod what its label "webhook" asks for.
func webhookPatch(pod *corev1.Pod) string {
	const add = `[{"op": "add", "path": %q, "value": %s}]`
	switch pod.Labels["webhook"] {
	case "scheduler": // as HAMi does, it passes over a pod that names a scheduler
		if pod.Spec.SchedulerName == corev1.DefaultSchedulerName {
			return fmt.Sprintf(add, "/spec/schedulerName", `"vgpu"`)
		}
	case "opt-out":
		return fmt.Sprintf(add, "/metadata/labels/policy-scheduler~1route", `"false"`)
	case "gang": // as LeaderWorkerSet does
		return fmt.Sprintf(add, "/metadata/annotations", `{"scheduling.k8s.io/group-name": "`+pod.Labels["group"]+`"}`)
	case "label":
		return fmt.Sprintf(add, "/metadata/labels/injected", `"true"`)
	}
	return "[]"
}

func serveWebhook(w http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	var pod corev1.Pod
	err := json.NewDecoder(r.Body).Decode(&review)
	if err == nil {
		err = json.Unmarshal(review.Request.Object.Raw, &pod)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	review.Response = &admissionv1.AdmissionResponse{
		UID: review.Request.UID, Allowed: true,
		PatchType: new(admissionv1.PatchTypeJSONPatch), Patch: []byte(webhookPatch(&pod)),
	}
	_ = json.NewEncoder(w).Encode(review) // the API server reports a broken reply
}

// checkRoutingFollowsWebhooks expects routing to go by the pod as a mutating webhook leaves it.
// routed holds those of the workloads that the present percentage routes.
func (in *installation) checkRoutingFollowsWebhooks(workloads, routed []string) {
	server := httptest.NewTLSServer(http.HandlerFunc(serveWebhook))
	in.t.Cleanup(server.Close)
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	hooks := parseAll[registrationv1.MutatingWebhookConfiguration](in.t, []string{`
metadata: {name: pods}
webhooks:
- name: pods.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  objectSelector: {matchExpressions: [{key: webhook, operator: Exists}]}
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]`})[0]
	hooks.Webhooks[0].ClientConfig = registrationv1.WebhookClientConfig{URL: &server.URL, CABundle: authority}
	configurations := in.Client.AdmissionregistrationV1().MutatingWebhookConfigurations()
	_, err := configurations.Create(in.t.Context(), &hooks, metav1.CreateOptions{})
	must(in.t, err)

	asking := func(what string) string {
		return `{metadata: {name: ` + routed[0] + `, labels: {webhook: ` + what + `}}}`
	}
	eventually(in.t, func(ctx context.Context) error {
		pod, err := in.dryRun(ctx, routedNamespace, asking("label"))
		if err == nil && pod.Labels["injected"] == "" {
			return errors.New("the webhook is not called yet")
		}
		return err
	})
	wanted := map[string]string{
		asking("nothing"): installed, asking("label"): installed,
		asking("scheduler"): "vgpu", asking("opt-out"): corev1.DefaultSchedulerName,
	}
	for _, group := range workloads {
		for member := range 3 {
			pod := fmt.Sprintf(`{metadata: {name: member-%d, labels: {webhook: gang, group: %s}}}`, member, group)
			wanted[pod] = corev1.DefaultSchedulerName
			if slices.Contains(routed, group) {
				wanted[pod] = installed
			}
		}
	}
	for text, want := range wanted {
		pod, err := in.dryRun(in.t.Context(), routedNamespace, text)
		must(in.t, err)
		if pod.Spec.SchedulerName != want || pod.Status.Message != "" {
			in.t.Errorf("%s went to %s with the message %q, want %s and none", text, pod.Spec.SchedulerName, pod.Status.Message, want)
		}
	}
}
