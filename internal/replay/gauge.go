package replay

import "time"

// gauge is an amount that changes in steps. Times are seconds from the history's start.
type gauge struct {
	steps []step
}

type step struct{ from, value float64 }

func (g *gauge) add(now, delta float64) {
	n := len(g.steps)
	switch {
	case n == 0:
		g.steps = append(g.steps, step{now, delta})
	case g.steps[n-1].from == now:
		g.steps[n-1].value += delta
	default:
		g.steps = append(g.steps, step{now, g.steps[n-1].value + delta})
	}
}

// means returns the gauge's mean over each of some equal parts of the time up to end. g may be nil.
// If no time has passed, each is the last value.
func (g *gauge) means(end float64, parts int) []float64 {
	means := make([]float64, parts)
	if g == nil {
		return means
	}
	width := end / float64(parts)
	for i, s := range g.steps {
		if width == 0 {
			for part := range means {
				means[part] = s.value
			}
			continue
		}
		until := end
		if i+1 < len(g.steps) {
			until = min(end, g.steps[i+1].from)
		}
		for part := int(s.from / width); part < parts && float64(part)*width < until; part++ {
			overlap := min(until, float64(part+1)*width) - max(s.from, float64(part)*width)
			means[part] += s.value * max(overlap, 0) / width
		}
	}
	return means
}

// gauges has one for each resource.
type gauges map[string]*gauge

func (gs gauges) add(now float64, amounts map[string]float64, sign float64) {
	for resource, amount := range amounts {
		if gs[resource] == nil {
			gs[resource] = &gauge{}
		}
		gs[resource].add(now, sign*amount)
	}
}

func secondsBetween(from, to time.Time) float64 { return to.Sub(from).Seconds() }
