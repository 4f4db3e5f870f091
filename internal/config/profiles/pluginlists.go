package profiles

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	schedulerv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/utils/ptr"
)

const (
	allPlugins = "*"
	maxWeight  = 1_000_000 // a policy's limit
)

// pluginLists is a profile's plugins field, by extension point.
type pluginLists map[string]schedulerv1.PluginSet

// readLists goes through JSON so that points added upstream are not overlooked.
func readLists(field *schedulerv1.Plugins) (pluginLists, error) {
	var lists pluginLists
	data, err := json.Marshal(field)
	if err == nil {
		err = json.Unmarshal(data, &lists)
	}
	if err != nil {
		return nil, fmt.Errorf("plugins: %w", err)
	}
	for _, point := range slices.Sorted(maps.Keys(lists)) {
		if err := checkList(point, lists[point]); err != nil {
			return nil, fmt.Errorf("plugins.%s.%w", point, err)
		}
	}
	return lists, lists.checkBuiltIn()
}

func checkList(point string, set schedulerv1.PluginSet) error {
	for i, entry := range set.Disabled {
		if _, known := findPlugin(entry.Name); !known && entry.Name != allPlugins && !slices.Contains(removedPlugins, entry.Name) {
			return fmt.Errorf("disabled[%d].name: %w", i, unknownPlugin(entry.Name))
		}
	}
	for i, entry := range set.Enabled {
		p, known := findPlugin(entry.Name)
		switch weight := ptr.Deref(entry.Weight, 0); {
		case !known:
			return fmt.Errorf("enabled[%d].name: %w", i, unknownPlugin(entry.Name))
		case !p.extends(point):
			return fmt.Errorf("enabled[%d].name: %s is not a %s plugin", i, p.name, point)
		case has(set.Enabled[:i], p.name):
			return fmt.Errorf("enabled[%d].name: %s is listed twice", i, p.name)
		case weight < 0 || weight > maxWeight:
			return fmt.Errorf("enabled[%d].weight: %d is out of range; use 1 to %d", i, weight, maxWeight)
		}
	}
	return nil
}

func unknownPlugin(name string) error {
	if slices.Contains(removedPlugins, name) {
		return fmt.Errorf("%s was removed from kube-scheduler; delete the entry", name)
	}
	for _, p := range plugins {
		if name != "" && p.policy == name {
			return fmt.Errorf("%q is a policy; its plugin is %s", name, p.name)
		}
	}
	return fmt.Errorf("unknown plugin %q; only kube-scheduler's default plugins are known, so write any other as a policy", name)
}

// checkBuiltIn refuses to turn off what is not a policy. That includes
// reserving and writing the volumes and devices that a filter has chosen.
func (l pluginLists) checkBuiltIn() error {
	for _, p := range plugins {
		for _, point := range p.points {
			switch {
			case l.runs(p.name, point):
			case point == p.builtIn:
				return fmt.Errorf("%s: %s cannot be turned off; list it under enabled", l.blame(p.name, point), p.name)
			case (point == reserve || point == preBind) && l.runs(p.name, filter):
				return fmt.Errorf("%s: %s cannot filter without %s; enable or disable it under multiPoint", l.blame(p.name, point), p.name, point)
			}
		}
	}
	return nil
}

// blame names the field that keeps a plugin from a point.
func (l pluginLists) blame(name, point string) string {
	if !l.disables(name, point) {
		point = multiPoint
	}
	return "plugins." + point + ".disabled"
}

func (l pluginLists) disables(name, point string) bool {
	return has(l[point].Disabled, name) || has(l[point].Disabled, allPlugins)
}

func (l pluginLists) runs(name, point string) bool { return has(l.at(point), name) }

// everywhere merges multiPoint into the defaults. A default that is listed again
// keeps its place but not its weight; one that was also disabled goes last.
func (l pluginLists) everywhere() []schedulerv1.Plugin {
	var merged []schedulerv1.Plugin
	for _, p := range plugins {
		if !l.disables(p.name, multiPoint) {
			merged = append(merged, schedulerv1.Plugin{Name: p.name, Weight: new(int32(p.weight))})
		}
	}
	for _, entry := range l[multiPoint].Enabled {
		// The defaults of 1.34 list this plugin without a weight, because it had no score then.
		if p, _ := findPlugin(entry.Name); p.name == "DynamicResources" && ptr.Deref(entry.Weight, 0) == 0 {
			entry.Weight = new(int32(p.weight))
		}
		if i := index(merged, entry.Name); i >= 0 {
			merged[i] = entry
		} else {
			merged = append(merged, entry)
		}
	}
	return merged
}

// at lists a point's plugins in the order that they run: its own entries that
// override multiPoint's, the rest of multiPoint's, and then the rest of its own.
func (l pluginLists) at(point string) []schedulerv1.Plugin {
	inherited := slices.DeleteFunc(l.everywhere(), func(entry schedulerv1.Plugin) bool {
		p, _ := findPlugin(entry.Name)
		return !p.extends(point) || l.disables(entry.Name, point)
	})
	var first, last []schedulerv1.Plugin
	for _, entry := range l[point].Enabled {
		if i := index(inherited, entry.Name); i >= 0 {
			first, inherited = append(first, entry), slices.Delete(inherited, i, i+1)
		} else {
			last = append(last, entry)
		}
	}
	return slices.Concat(first, inherited, last)
}

// weight is 0 for a plugin that does not score, and 1 for one listed without a weight.
func (l pluginLists) weight(name string) int64 {
	scorers := l.at(score)
	if i := index(scorers, name); i >= 0 {
		return int64(max(1, ptr.Deref(scorers[i].Weight, 0)))
	}
	return 0
}

// orders gives each plugin that filters an order. They trade their default
// orders among themselves, so that other policies keep their places between them.
func (l pluginLists) orders() map[string]int64 {
	var names []string
	var places []int64
	for _, entry := range l.at(filter) {
		if p, _ := findPlugin(entry.Name); p.order != 0 {
			names, places = append(names, p.name), append(places, p.order)
		}
	}
	slices.Sort(places)
	orders := map[string]int64{}
	for i, name := range names {
		orders[name] = places[i]
	}
	return orders
}

func index(list []schedulerv1.Plugin, name string) int {
	return slices.IndexFunc(list, func(entry schedulerv1.Plugin) bool { return entry.Name == name })
}

func has(list []schedulerv1.Plugin, name string) bool { return index(list, name) >= 0 }
