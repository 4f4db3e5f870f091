package live

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

func TestAForbiddenKindIsNamedWithAllThatIsNeeded(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if path.Base(r.URL.Path) == "nodes" {
			w.WriteHeader(http.StatusForbidden)
			_, _ = fmt.Fprint(w, `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": "Forbidden", "code": 403, "message": "nodes is forbidden"}`)
			return
		}
		_, _ = fmt.Fprint(w, `{"apiVersion": "v1", "kind": "PodList", "items": []}`)
	}))
	defer server.Close()
	_, err := Read(t.Context(), kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL}))
	for _, want := range []string{"list nodes: nodes is forbidden", "permission to list", "csinodes", "resourceclaims"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want it to have %q", err, want)
		}
	}
}
