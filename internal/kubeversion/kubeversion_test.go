package kubeversion

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	apiversion "k8s.io/apimachinery/pkg/version"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]string{
		"1.36": "1.36", "v1.37.2": "1.37", "v1.35.1-eks-4f2d": "1.35", "v1.36.0+k3s1": "1.36", "1.9": "1.9",
		"": "", "36": "", "latest": "", "v0.0.0-master": "", "2.0": "", "1.x": "", "1.18446744073709551615": "",
	} {
		got, err := Parse(text)
		if got.String() != want || (err != nil) != (want == "") {
			t.Errorf("Parse(%q) = %v, %v; want %q", text, got, err, want)
		}
	}
}

func TestAServerIsTheReleaseThatItEmulates(t *testing.T) {
	for want, info := range map[string]apiversion.Info{
		"1.31": {Major: "1", Minor: "31+", GitVersion: "v1.31.4-gke.100"},
		"1.35": {GitVersion: "v1.37.0", EmulationMajor: "1", EmulationMinor: "35"},
		"1.36": {GitVersion: "v1.36.1-eks-1", EmulationMajor: "1", EmulationMinor: "36+"},
	} {
		got, err := OfServer(&info)
		if got.String() != want {
			t.Errorf("%s gives %v, %v; want %s", info.GitVersion, got, err, want)
		}
	}
}

func TestNewestKubelet(t *testing.T) {
	node := func(kubelet string) *corev1.Node {
		return &corev1.Node{Status: corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{KubeletVersion: kubelet}}}
	}
	kubelets := Kubelets{}
	expect := func(want string) {
		t.Helper()
		if got := kubelets.Newest().String(); got != want {
			t.Errorf("the newest of %v is %s, want %s", kubelets, got, want)
		}
	}
	kubelets.Add(node("fake"))
	expect("1.34")
	kubelets.Add(node("v1.31.0"))
	expect("1.31")
	kubelets.Add(node("v1.36.0"))
	kubelets.Add(node("v1.36.1"))
	kubelets.Remove(node("v1.36.0"))
	expect("1.36")
	kubelets.Remove(node("v1.36.1"))
	expect("1.31")
}
