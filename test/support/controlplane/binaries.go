package controlplane

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// ErrNotInstalled means that a program is in none of the places that FindBinary tries.
var ErrNotInstalled = errors.New("not in KUBEBUILDER_ASSETS, PATH or .tools/bin; run `make test`, which installs it")

// FindBinary returns the path of a program such as "etcd". It tries the folder
// KUBEBUILDER_ASSETS, then PATH, then the project's .tools/bin.
func FindBinary(name string) (string, error) {
	var candidates []string
	if assets := os.Getenv("KUBEBUILDER_ASSETS"); assets != "" {
		candidates = append(candidates, filepath.Join(assets, name))
	}
	candidates = append(candidates, name)
	if root, err := ProjectRoot(); err == nil {
		candidates = append(candidates, filepath.Join(root, ".tools", "bin", name))
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s: %w", name, ErrNotInstalled)
}

// ProjectRoot returns the nearest folder with a go.mod, at or above the working directory.
func ProjectRoot() (string, error) {
	start, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for dir := start; ; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
		if dir == filepath.Dir(dir) {
			return "", fmt.Errorf("no go.mod at or above %s", start)
		}
	}
}
