package policy

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// MaxPreferredLabels bounds prefer_within, since each label is one more search.
const MaxPreferredLabels = 8

// GangPlacement is the part of a gang rule's result that says where the gang may go.
type GangPlacement struct {
	Within       string   // a node label of which all members share one value
	PreferWithin []string // labels that are tried first, narrowest first
	Hold         bool     // whether room is held for the gang as it frees
	EvictWhole   bool     // whether an eviction that would leave too few members takes all
	Part         GangPart
}

// GangPart is some members of a gang, with a minimum and a domain of their own. The zero value is none.
type GangPart struct {
	Name   string
	Min    int
	Within string
}

var membershipKeys = []string{"name", "min", "within", "prefer_within", "hold", "evict", "part"}

func convertMembership(rule string, result any) (Verdict, error) {
	members, _ := result.(map[string]any)
	v, err := convertGroup(rule, result, membershipKeys)
	if err != nil {
		return Verdict{}, err
	}
	if err := convertPlacement(rule, members, &v.Placement); err != nil {
		return Verdict{}, err
	}
	return v, nil
}

// convertGroup reads the keys that a gang and a part have in common. It takes null, and an empty within,
// for a key that is left out.
func convertGroup(rule string, result any, keys []string) (Verdict, error) {
	members, _ := result.(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(members)) {
		if !slices.Contains(keys, key) {
			return Verdict{}, fmt.Errorf("%s has the unknown key %q; its keys are %s",
				rule, Tidy(key, 40), strings.Join(keys, ", "))
		}
	}
	name, _ := members["name"].(string)
	if name == "" || members["min"] == nil {
		return Verdict{}, fmt.Errorf(`%s is %s; return {"name": string, "min": number}`, rule, Describe(result))
	}
	least, err := convertNumber(rule+".min", members["min"])
	if err != nil {
		return Verdict{}, err
	}
	least.Number = math.Trunc(least.Number)
	if least.Number < 1 {
		return Verdict{}, fmt.Errorf("%s.min is %s; return at least 1", rule, showNumber(least))
	}
	v := Verdict{Defined: true, Name: Tidy(name, MaxReasonBytes), Number: least.Number}
	if within := members["within"]; within != nil && within != "" {
		v.Placement.Within, _ = within.(string)
		if !isLabelKey(v.Placement.Within) {
			return Verdict{}, fmt.Errorf("%s.within is %s; return the key of a node label", rule, Describe(within))
		}
	}
	return v, nil
}

// convertPlacement reads the keys that only a gang has.
func convertPlacement(rule string, members map[string]any, placement *GangPlacement) error {
	if evict := members["evict"]; evict != nil {
		if evict != "whole" {
			return fmt.Errorf(`%s.evict is %s; return "whole", or leave it out`, rule, Describe(evict))
		}
		placement.EvictWhole = true
	}
	if given := members["part"]; given != nil {
		part, err := convertGroup(rule+".part", given, []string{"name", "min", "within"})
		if err != nil {
			return err
		}
		placement.Part = GangPart{Name: part.Name, Min: int(part.Number), Within: part.Placement.Within}
	}
	if preferred := members["prefer_within"]; preferred != nil {
		labels, ok := asStrings(preferred)
		if !ok || len(labels) > MaxPreferredLabels {
			return fmt.Errorf("%s.prefer_within is %s; return a list of up to %d keys of node labels",
				rule, Describe(preferred), MaxPreferredLabels)
		}
		for _, label := range labels {
			if !isLabelKey(label) {
				return fmt.Errorf("%s.prefer_within has %s; return keys of node labels", rule, Describe(label))
			}
		}
		placement.PreferWithin = labels
	}
	if hold := members["hold"]; hold != nil {
		verdict, err := convertCondition(rule+".hold", hold)
		if err != nil {
			return err
		}
		placement.Hold = verdict.Defined
	}
	return nil
}

func isLabelKey(text string) bool { return len(validation.IsQualifiedName(text)) == 0 }

func showMembership(v Verdict) string {
	if !v.Defined {
		return "null"
	}
	text := fmt.Sprintf("{name: %q, min: %s", v.Name, showNumber(v))
	if v.Placement.Within != "" {
		text += fmt.Sprintf(", within: %q", v.Placement.Within)
	}
	if len(v.Placement.PreferWithin) > 0 {
		text += fmt.Sprintf(", prefer_within: %q", v.Placement.PreferWithin)
	}
	if v.Placement.Hold {
		text += ", hold: true"
	}
	if v.Placement.EvictWhole {
		text += `, evict: "whole"`
	}
	if part := v.Placement.Part; part.Name != "" {
		asGang := Verdict{Defined: true, Name: part.Name, Number: float64(part.Min), Placement: GangPlacement{Within: part.Within}}
		text += ", part: " + showMembership(asGang)
	}
	return text + "}"
}
