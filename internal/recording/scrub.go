package recording

import (
	"bytes"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

// sensitive are the fields, at any depth of any kind, that may hold a secret or the output of a program.
var sensitive = setOf(
	"env", "envFrom", "command", "args", "lifecycle", "livenessProbe", "readinessProbe", "startupProbe",
	"state", "lastState", // of a container, with its last words
	"gitRepo", "options", "volumeAttributes", "mountOptions", "parameters", "attachmentMetadata",
	"data", "binaryData", "stringData",
)

// keyedData are the sensitive fields that map keys to values, as in a ConfigMap. Only the keys that rules read are
// kept, and each is named FIELD.KEY.
var keyedData = setOf("data", "binaryData", "stringData")

// userKeyed are the fields whose keys people choose. A label called env is no environment.
var userKeyed = setOf(
	"labels", "matchLabels", "nodeSelector", "selector", "requests", "limits", "allocatable", "capacity",
	"attributes", "counters", "overhead",
)

// noise are the fields that change all the time, or are large, and that mean nothing to scheduling.
var noise = setOf("managedFields", "resourceVersion", "lastHeartbeatTime", "lastProbeTime")

// plainDomains are those whose annotations are known to hold no secret.
var plainDomains = []string{"policy-scheduler", "kubernetes.io", "k8s.io", "karpenter.sh"}

// quoting are the annotations of those domains that repeat a manifest, a command line or a piece of configuration.
var quoting = []string{corev1.LastAppliedConfigAnnotation, "kubernetes.io/change-cause", "ingress.kubernetes.io/"}

func setOf(names ...string) map[string]bool {
	set := make(map[string]bool, len(names))
	for _, name := range names {
		set[name] = true
	}
	return set
}

// wanted is what rules read of some objects, among the things that would otherwise be withheld.
type wanted struct {
	names  map[string]bool // fields and annotations
	partly map[string]bool // the keyedData of which some keys are among names
	// sources, if a rule can read any annotation, are searched for the keys that it may be after.
	sources   []evaluator.Source
	mentioned map[string]bool
}

// reads reports whether a rule names a field, or an annotation's key.
func (w *wanted) reads(name string) bool {
	if field, _, _ := strings.Cut(name, "."); keyedData[field] {
		return w.names[name] || w.names[field] || w.partly[name]
	}
	if w.names[name] || !w.names[""] || sensitive[name] {
		return w.names[name]
	}
	found, known := w.mentioned[name]
	if !known {
		found = slices.ContainsFunc(w.sources, func(source evaluator.Source) bool {
			return slices.ContainsFunc(source.Files, func(f evaluator.File) bool { return mentions(f.Data, name) })
		})
		if len(w.mentioned) < maxWithheld {
			w.mentioned[name] = found
		}
	}
	return found
}

// mentions reports whether a key is in a text in quotes, or as a value of YAML. A word of a comment does not count.
func mentions(text []byte, key string) bool {
	pattern := `(?m)(["'` + "`" + `\[]|[:,-] )` + regexp.QuoteMeta(key) + `(["'` + "`" + `,\]}]|\s*$)`
	return bytes.Contains(text, []byte(key)) && regexp.MustCompile(pattern).Match(text)
}

// add takes in a path that a rule reads. In it, "" stands for any key.
func (w *wanted) add(path []string) {
	if w.names == nil {
		w.names, w.partly = map[string]bool{}, map[string]bool{}
	}
	for i, step := range path {
		switch {
		case userKeyed[step]:
			return
		case step == "annotations" && i+1 < len(path):
			w.names[path[i+1]] = true
			return
		case keyedData[step] && i+1 < len(path) && path[i+1] != "":
			w.names[step+"."+path[i+1]], w.partly[step] = true, true
			return
		case sensitive[step]:
			w.names[step] = true
		}
	}
}

// wantedBy returns what a set's rules read of the cluster's objects, and of its feeds' entries.
func wantedBy(set *evaluator.PolicySet) (ofObjects, ofFeeds wanted) {
	ofObjects.sources, _ = set.Sources()
	ofFeeds.sources = ofObjects.sources
	ofObjects.mentioned, ofFeeds.mentioned = map[string]bool{}, map[string]bool{}
	fed := map[string]bool{}
	for _, f := range set.Feeds() {
		fed[f.Key] = true
	}
	for _, path := range set.Reads() {
		switch root := path[0]; {
		case root == "data" && len(path) > 3 && fed[path[1]]:
			ofFeeds.add(path[3:])
		case root == "input" && len(path) > 1 && path[1] != "params":
			ofObjects.add(path[1:])
			if path[1] == "owners" { // a feed may provide them
				ofFeeds.add(path[1:])
			}
		}
	}
	return ofObjects, ofFeeds
}

// scrubber takes out of objects what could be a secret.
type scrubber struct {
	wanted
	keep []string // what the user asks for besides
	// withhold is told the name of each field and annotation that is left out.
	withhold func(name string)
}

// scrub returns a copy of a JSON value. field is the name under which the value stands.
func (s *scrubber) scrub(field string, value any) any {
	switch v := value.(type) {
	case []any:
		clean := make([]any, len(v))
		for i, item := range v {
			clean[i] = s.scrub("", item)
		}
		return clean
	case map[string]any:
		if userKeyed[field] {
			return v
		}
		clean := make(map[string]any, len(v))
		for _, key := range slices.Sorted(maps.Keys(v)) {
			switch {
			case noise[key]:
			case s.allows(field, key, v[key]):
				clean[key] = s.scrub(key, v[key])
			case s.partly[key]:
				clean[key] = s.scrubKeys(key, v[key])
			default:
				s.withhold(key)
			}
		}
		return clean
	}
	return value
}

// scrubKeys returns the keys that rules read of one of keyedData.
func (s *scrubber) scrubKeys(field string, value any) map[string]any {
	all, _ := value.(map[string]any)
	clean := map[string]any{}
	for _, key := range slices.Sorted(maps.Keys(all)) {
		if name := field + "." + key; s.names[name] {
			clean[key] = all[key]
		} else {
			s.withhold(name)
		}
	}
	return clean
}

func (s *scrubber) allows(field, key string, value any) bool {
	if s.names[key] || slices.Contains(s.keep, key) {
		return true
	}
	if field != "annotations" {
		_, isWord := value.(string)
		return !sensitive[key] || key == "state" && isWord // a custom resource's state, and not a container's
	}
	if slices.ContainsFunc(quoting, func(part string) bool { return strings.Contains(key, part) }) {
		return false
	}
	domain, _, _ := strings.Cut(key, "/")
	isPlain := func(plain string) bool { return domain == plain || strings.HasSuffix(domain, "."+plain) }
	return slices.ContainsFunc(plainDomains, isPlain) || s.reads(key)
}
