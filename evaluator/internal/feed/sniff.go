package feed

import (
	"maps"
	"slices"

	"github.com/policyscheduler/policy-scheduler/internal/textfile"
)

// LooksLikeFeeds reports whether a file's content was probably meant as feeds, even if it has mistakes.
// It tells them from a data file that merely has such a name.
func LooksLikeFeeds(content any) bool {
	if items, isList := content.([]any); isList {
		return slices.ContainsFunc(items, looksLikeFeed) || slices.ContainsFunc(items, LooksLikeFeeds)
	}
	entries, _ := content.(map[string]any)
	values := slices.Collect(maps.Values(entries))
	namesNoOrigin := func(value any) bool { return !namesOriginAlone(value) }
	return slices.ContainsFunc(values, looksLikeFeed) || len(values) > 0 && !slices.ContainsFunc(values, namesNoOrigin)
}

// IsDefinition reports whether a value is written just as a feed is, which other data hardly ever is.
func IsDefinition(value any) bool {
	members := withoutDefault(value)
	return len(members) == 1 && slices.ContainsFunc(origins, func(origin string) bool {
		fields, _ := members[origin].(map[string]any)
		return hasOnlyFeedFields(fields)
	})
}

// looksLikeFeed accepts the fields of a feed under a misspelled origin too, and under none.
func looksLikeFeed(value any) bool {
	members, _ := value.(map[string]any)
	for name, member := range members {
		fields, _ := member.(map[string]any)
		if isNear(name, origins) && hasField(fields, "apiVersion", "kind", "query") || hasOnlyFeedFields(fields) {
			return true
		}
	}
	return hasOnlyFeedFields(members)
}

// namesOriginAlone accepts an origin with any fields, or with text or nothing in their place.
func namesOriginAlone(value any) bool {
	members := withoutDefault(value)
	for name, member := range members {
		switch member.(type) {
		case nil, string, map[string]any:
			return len(members) == 1 && slices.Contains(origins, name)
		}
	}
	return false
}

// withoutDefault returns the other members of a map.
func withoutDefault(value any) map[string]any {
	members, _ := value.(map[string]any)
	members = maps.Clone(members)
	delete(members, defaultKey)
	return members
}

func hasOnlyFeedFields(fields map[string]any) bool {
	for name := range fields {
		if !slices.Contains(objectFields, name) && !slices.Contains(prometheusFields, name) {
			return false
		}
	}
	return fields["apiVersion"] != nil && fields["kind"] != nil || fields["query"] != nil && fields["key"] != nil
}

func hasField(fields map[string]any, wanted ...string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(fields)), func(name string) bool { return isNear(name, wanted) })
}

func isNear(name string, known []string) bool {
	return slices.Contains(known, name) || textfile.Closest(name, known) != ""
}
