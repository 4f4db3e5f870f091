package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Tests share control planes, so an object that one leaves behind would fail another at random.
func TestResetRemovesWhatAnyClientMade(t *testing.T) {
	c := newCluster(t)
	accounts := c.Client.CoreV1().ServiceAccounts(metav1.NamespaceDefault)
	left := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "left", Finalizers: []string{"example.com/hold"}}}
	_, err := accounts.Create(t.Context(), left, metav1.CreateOptions{})
	must(t, err)

	must(t, c.Reset(t.Context()))
	if _, err := accounts.Get(t.Context(), "left", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("got %v, want the object gone", err)
	}
	if _, err := c.Client.RbacV1().ClusterRoles().Get(t.Context(), "view", metav1.GetOptions{}); err != nil {
		t.Errorf("the server's own role: %v", err)
	}
}
