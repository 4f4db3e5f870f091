package configmap

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/internal/source/folder"
	"github.com/policyscheduler/policy-scheduler/internal/textfile"
)

// maxStatusText is the limit, in bytes, on a status's error and on its warning.
const maxStatusText = 4096

// fieldManager is the name under which a status is written.
const fieldManager = "policy-scheduler"

// maxKept is the most kept filters that a status lists.
const maxKept = 20

// status is the value of StatusAnnotation.
type status struct {
	Status   string `json:"status"`
	Revision string `json:"revision,omitempty"`
	Error    string `json:"error,omitempty"`
	Warning  string `json:"warning,omitempty"`
	// Kept names the old filters in force that came from this ConfigMap, or may have been moving to it.
	Kept    []string `json:"kept,omitempty"`
	Content string   `json:"content"` // see contentDigest
}

// contentDigest names a ConfigMap's content, so that a reader can tell a status from before an edit. It is the start
// of the SHA-256 of what kubectl prints for {.data}{.binaryData}{.metadata.annotations.policy-scheduler/paths}.
func contentDigest(object *corev1.ConfigMap) string {
	hash := sha256.New()
	if len(object.Data) > 0 {
		text, _ := json.Marshal(object.Data) // strings always encode
		hash.Write(text)
	}
	if len(object.BinaryData) > 0 {
		text, _ := json.Marshal(object.BinaryData)
		hash.Write(text)
	}
	hash.Write([]byte(object.Annotations[pathsAnnotation]))
	return hex.EncodeToString(hash.Sum(nil)[:6])
}

// Kept returns the old filters that the leader keeps in force, as far as a ConfigMap's status tells.
func Kept(object metav1.ObjectMeta) []string { return statusOf(object).Kept }

func statusOf(object metav1.ObjectMeta) (s status) {
	_ = json.Unmarshal([]byte(object.Annotations[StatusAnnotation]), &s) // it may have no status
	return s
}

func (v view) status() string {
	s := status{Status: "ok", Revision: v.Revision}
	if v.Failure != "" {
		s = status{Status: "error", Error: clip(v.Failure, maxStatusText)}
	}
	s.Warning = clip(strings.Join(slices.Concat(v.FeedProblems, v.Failing, v.Costly, v.allWarnings()), "\n"), maxStatusText)
	s.Kept, s.Content = v.Kept[:min(len(v.Kept), maxKept)], v.content
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(s) // strings always encode
	return strings.TrimSpace(text.String())
}

// allWarnings puts first what could lose rules, since a long list is cut short.
func (v view) allWarnings() []string {
	var warnings []string
	if v.storeProblem != "" {
		warnings = append(warnings, v.storeProblem)
	}
	if v.Failure == "" && v.Good != nil && !folder.HasPolicyFiles(v.Good.Files) {
		warnings = append(warnings, "no key ends in .rego, .yaml, .yml or .json")
	}
	return append(warnings, v.Warnings...)
}

// clip makes text one printable line of at most limit bytes.
func clip(text string, limit int) string {
	text = textfile.Printable(strings.NewReplacer("\n", "; ", "\t", " ").Replace(text))
	return textfile.Cut(text, limit, "...")
}

func (p *reporter) setStatus(ctx context.Context, v view) {
	rec := p.recordOf(v)
	want := v.status()
	have := v.object.Annotations[StatusAnnotation]
	if have == want || have != "" && rec.status == want && p.within(rewritePause, rec.statusAt) {
		return
	}
	// The version keeps a verdict off content that it was not about.
	written := p.write(ctx, "set the status", v.object, func(ctx context.Context) error {
		return p.patchStatus(ctx, v.object, v.object.ResourceVersion, &want)
	})
	if written {
		rec.status = want
		rec.statusAt = time.Now()
	}
}

// clearStatus stops a ConfigMap that has lost its label from claiming to be in force.
func (p *reporter) clearStatus(ctx context.Context, object *corev1.ConfigMap) {
	p.write(ctx, "remove the status", object, func(ctx context.Context) error {
		if err := p.patchStatus(ctx, object, "", nil); !apierrors.IsInvalid(err) && !apierrors.IsNotFound(err) {
			return err
		}
		return nil // deleted, and perhaps made again with another UID
	})
}

// patchStatus fails if the ConfigMap has another UID, or is no longer at version, which may be empty.
func (p *reporter) patchStatus(ctx context.Context, object *corev1.ConfigMap, version string, value *string) error {
	type metadata struct {
		UID         types.UID          `json:"uid"`
		Version     string             `json:"resourceVersion,omitempty"`
		Annotations map[string]*string `json:"annotations"`
	}
	patch, err := json.Marshal(map[string]metadata{"metadata": {object.UID, version, map[string]*string{StatusAnnotation: value}}})
	if err == nil {
		_, err = p.api.Patch(ctx, object.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
	}
	return err
}
