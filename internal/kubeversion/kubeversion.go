// Package kubeversion tells which release of Kubernetes a cluster runs.
package kubeversion

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
	apiversion "k8s.io/apimachinery/pkg/version"
)

// Version is a release, such as 1.36. The zero Version stands for one that is not known.
type Version struct {
	Major, Minor int64
}

// Default is the release of a cluster that names none.
var Default = Version{Major: 1, Minor: 34}

// Parse reads a version such as 1.36, v1.36.2 or v1.36.2-eks-4f2d.
func Parse(text string) (Version, error) {
	parsed, err := version.ParseGeneric(text)
	if err != nil || parsed.Major() != 1 || parsed.Minor() > maxMinor {
		return Version{}, fmt.Errorf("%.40q is not a Kubernetes version such as 1.36", text)
	}
	return Version{Major: 1, Minor: int64(parsed.Minor())}, nil
}

const maxMinor = 999

// OfServer returns the release that an API server behaves as. With --emulated-version, that is older than its own.
func OfServer(info *apiversion.Info) (Version, error) {
	if info.EmulationMinor != "" {
		return Parse(info.EmulationMajor + "." + info.EmulationMinor)
	}
	return Parse(info.GitVersion)
}

// AtLeast reports whether v is release 1.minor or a later one.
func (v Version) AtLeast(minor int64) bool { return v.Minor >= minor }

// String returns the version as in 1.36, or "" for the zero Version.
func (v Version) String() string {
	if v == (Version{}) {
		return ""
	}
	return fmt.Sprintf("%d.%d", v.Major, v.Minor)
}

// Set makes a Version the value of a flag.
func (v *Version) Set(text string) (err error) {
	*v, err = Parse(text)
	return err
}

// Type names the value of the flag.
func (*Version) Type() string { return "version" }

// Kubelets counts nodes by the release of their kubelet. A node that names none is left out.
type Kubelets map[Version]int

// Add counts a node. It may be nil.
func (k Kubelets) Add(node *corev1.Node) { k.count(node, +1) }

// Remove undoes Add.
func (k Kubelets) Remove(node *corev1.Node) { k.count(node, -1) }

func (k Kubelets) count(node *corev1.Node, change int) {
	if node == nil || node.Status.NodeInfo.KubeletVersion == "" {
		return
	}
	v, err := Parse(node.Status.NodeInfo.KubeletVersion)
	if err != nil {
		return
	}
	k[v] += change
	if k[v] == 0 {
		delete(k, v)
	}
}

// Newest returns the latest release of any kubelet, or Default if there is none.
// No kubelet may be newer than its API server, so this is the best guess at the server's.
func (k Kubelets) Newest() Version {
	if len(k) == 0 {
		return Default
	}
	var newest Version
	for v := range k {
		if v.Minor >= newest.Minor {
			newest = v
		}
	}
	return newest
}
