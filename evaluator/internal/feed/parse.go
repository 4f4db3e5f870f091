package feed

import (
	"cmp"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/yamldoc"
)

const (
	maxQueryBytes = 16 << 10
	maxQuoted     = 100 // bytes of the author's text in a message
	defaultKey    = "default"
)

var (
	origins          = []string{"objects", "prometheus"}
	objectFields     = []string{"apiVersion", "kind", "namespace", "selector", "every"}
	prometheusFields = []string{"query", "key", "every"}

	// connectionField matches the names under which an author might give a server or a credential.
	connectionField = regexp.MustCompile(`(?i)url|uri$|address|server|host|endpoint|token|passw|user|auth|header|tls|cert|secret|kubeconfig`)
	kindName        = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9-]*$`)
	versionName     = regexp.MustCompile(`^[a-z][a-z0-9-]*$`)
)

// Parse reads a file of feeds, in the order written. Every error is a *policy.Error, or a join of them.
func Parse(file policy.File) ([]Feed, error) {
	document, err := yamldoc.Parse(file)
	if err != nil {
		return nil, err
	}
	entries, err := document.Entries()
	if err != nil {
		return nil, document.Pos().Errorf("a feed file is a map of the form <key of data>: {objects: ...} or {prometheus: ...}")
	}
	var feeds []Feed
	var errs []error
	for _, entry := range entries {
		feed, err := parseFeed(entry)
		feed.File = file.Name
		feeds = append(feeds, feed)
		errs = append(errs, err)
	}
	return feeds, errors.Join(errs...)
}

func parseFeed(entry yamldoc.Entry) (Feed, error) {
	feed := Feed{Key: entry.Key}
	name := policy.Tidy(entry.Key, maxQuoted)
	members, err := entry.Value.Entries()
	members = slices.DeleteFunc(members, func(member yamldoc.Entry) bool { return member.Key == defaultKey })
	if err != nil || len(members) == 0 {
		return feed, entry.Pos.Errorf("feed %s needs objects or prometheus; other data goes in a file not named *.feed.yaml", name)
	}
	for _, member := range members {
		if err := checkMisplaced(entry, member); err != nil {
			return feed, err
		}
	}
	given, err := fieldsOf(entry, append(slices.Clone(origins), defaultKey))
	if err != nil {
		return feed, err
	}
	if len(members) > 1 {
		return feed, members[1].Pos.Errorf("feed %s has both objects and prometheus; give each a key of its own", name)
	}
	origin := members[0]
	known := prometheusFields
	if origin.Key == "objects" {
		known = objectFields
	}
	fields, err := fieldsOf(origin, known)
	if err != nil {
		return feed, err
	}
	r := reader{origin: origin, fields: fields}
	if origin.Key == "objects" {
		feed.Objects = r.objects()
	} else {
		feed.Prometheus = r.prometheus()
	}
	feed.Every = r.every()
	if value, has := given[defaultKey]; has {
		feed.Default, err = parseDefault(value)
	}
	return feed, errors.Join(append(r.errs, err)...)
}

func parseDefault(entry yamldoc.Entry) (string, error) {
	entries, isMap := entry.Value.Value().(map[string]any)
	text, err := json.Marshal(entries)
	if !isMap || err != nil {
		return "", entry.Pos.Errorf("default must be a map of entries, such as {}")
	}
	return string(text), nil
}

// checkMisplaced refuses a field that is one level too high.
func checkMisplaced(feed, member yamldoc.Entry) error {
	var under []string
	if slices.Contains(objectFields, member.Key) {
		under = append(under, "objects")
	}
	if slices.Contains(prometheusFields, member.Key) {
		under = append(under, "prometheus")
	}
	switch {
	case len(under) == 0:
		return nil
	case slices.Contains(origins, feed.Key):
		return feed.Pos.Errorf("the feed has no name; write <key of data>: {%s: ...}", feed.Key)
	}
	return member.Pos.Errorf("%s goes under %s", member.Key, strings.Join(under, " or "))
}

// fieldsOf returns the fields of a map, and refuses any that is not known.
func fieldsOf(entry yamldoc.Entry, known []string) (map[string]yamldoc.Entry, error) {
	members, err := entry.Value.Entries()
	if err != nil {
		return nil, entry.Pos.Errorf("%s must be a map of %s", entry.Key, strings.Join(known, ", "))
	}
	for _, member := range members {
		switch {
		case slices.Contains(known, member.Key):
		case member.Key == defaultKey:
			return nil, member.Pos.Errorf("default goes beside %s, not under it", entry.Key)
		case connectionField.MatchString(member.Key):
			return nil, member.Pos.Errorf("a feed cannot have %q: addresses and credentials come only from flags, such as --prometheus-url",
				policy.Tidy(member.Key, maxQuoted))
		case member.Key == "interval" && slices.Contains(known, "every"):
			return nil, member.Pos.Errorf(`unknown key "interval"; did you mean every?`)
		case member.Key == "labelSelector" && slices.Contains(known, "selector"):
			return nil, member.Pos.Errorf(`unknown key "labelSelector"; did you mean selector?`)
		}
	}
	return entry.Value.Fields(known...)
}

// reader reads the fields under objects or prometheus, and collects their mistakes.
type reader struct {
	origin yamldoc.Entry
	fields map[string]yamldoc.Entry
	errs   []error
}

func (r *reader) failf(field, format string, args ...any) {
	pos := cmp.Or(r.fields[field].Pos, r.origin.Pos)
	r.errs = append(r.errs, pos.Errorf(format, args...))
}

// optional returns a field's text, or "" if it is absent or wrong.
func (r *reader) optional(field, example string) string {
	entry, given := r.fields[field]
	if !given {
		return ""
	}
	text, isScalar := entry.Value.Text()
	if !isScalar || entry.Value.Value() == nil {
		r.failf(field, "%s must be text, such as %s", field, example)
		return ""
	}
	return strings.TrimSpace(text)
}

func (r *reader) required(field, example string) string {
	failures := len(r.errs)
	text := r.optional(field, example)
	if text == "" && len(r.errs) == failures {
		r.failf(field, "%s needs %s, such as %s", r.origin.Key, field, example)
	}
	return text
}

func (r *reader) objects() *Objects {
	o := &Objects{
		APIVersion: r.required("apiVersion", "ops.example.com/v1"),
		Kind:       r.required("kind", "Window"),
		Namespace:  r.optional("namespace", "kube-system"),
		Selector:   r.optional("selector", `"team=ml,tier!=test"`),
	}
	version, err := schema.ParseGroupVersion(o.APIVersion)
	badGroup := strings.Contains(o.APIVersion, "/") && len(validation.IsDNS1123Subdomain(version.Group)) > 0
	if o.APIVersion != "" && (err != nil || badGroup || !versionName.MatchString(version.Version)) {
		r.failf("apiVersion", "apiVersion is %q; write GROUP/VERSION, or v1 for the core group", policy.Tidy(o.APIVersion, maxQuoted))
	}
	if o.Kind != "" && !kindName.MatchString(o.Kind) {
		r.failf("kind", "kind is %q; write it as the objects do, such as Window", policy.Tidy(o.Kind, maxQuoted))
	}
	isCore := version.Group == "" || version.Group == "core"
	if isCore && slices.Contains([]string{"secret", "secrets", "secretlist"}, strings.ToLower(o.Kind)) {
		r.failf("kind", "Secrets cannot be fed, because a rule can put what it reads into a pod's status")
	}
	if o.Namespace != "" && len(validation.IsDNS1123Label(o.Namespace)) > 0 {
		r.failf("namespace", "namespace is %q; name one namespace, or leave it out for all", policy.Tidy(o.Namespace, maxQuoted))
	}
	if _, err := labels.Parse(o.Selector); err != nil {
		r.failf("selector", "selector is not a label selector: %s", policy.Tidy(err.Error(), 3*maxQuoted))
	}
	return o
}

func (r *reader) prometheus() *Prometheus {
	p := &Prometheus{
		Query: r.required("query", `"avg by (node) (node_load1)"`),
		Key:   r.required("key", "node, the label that names each result"),
	}
	if len(p.Query) > maxQueryBytes {
		r.failf("query", "the query has %d bytes; the limit is %d KiB", len(p.Query), maxQueryBytes>>10)
	}
	return p
}

func (r *reader) every() time.Duration {
	text := r.optional("every", "30s")
	if text == "" {
		return DefaultEvery
	}
	every, err := time.ParseDuration(text)
	switch {
	case err != nil:
		r.failf("every", "every is %q; write a duration with its unit, such as 30s or 5m", policy.Tidy(text, maxQuoted))
	case every < MinEvery:
		r.failf("every", "every is %v; the least is %v", every, MinEvery)
	}
	return every
}
