package report

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// plot is a chart of amounts over time. Only HTML shows it. Places in it are percent of its width and height.
type plot struct {
	Title  string
	Lines  []plotLine
	Levels []tick // from the top
	Times  []tick
}

type plotLine struct {
	Name, Class string
	// Path is for an SVG path in a box of 100 by 100.
	Path string
}

type tick struct {
	At    float64
	Label string
}

// series is the means over equal steps from a plot's start.
type series struct {
	name, class string
	stepSeconds float64
	values      []float64
}

// newPlot scales the series to a round top, which is at least least. label words a value.
func newPlot(title string, start time.Time, least float64, label func(float64) string, all []series) plot {
	p := plot{Title: title}
	highest, length := least, 0.0
	for _, s := range all {
		length = max(length, s.stepSeconds*float64(len(s.values)))
		for _, value := range s.values {
			highest = max(highest, value)
		}
	}
	step := roundUp(highest / 5)
	levels := int(math.Ceil(highest/step - 1e-6))
	top := step * float64(levels)
	for i := range levels + 1 {
		p.Levels = append(p.Levels, tick{At: 100 * float64(i) / float64(levels), Label: label(top - step*float64(i))})
	}
	p.Times = timeTicks(start, time.Duration(length*float64(time.Second)))
	for _, s := range all {
		width := 100 / float64(len(s.values))
		if length > 0 {
			width = 100 * s.stepSeconds / length
		}
		var path strings.Builder
		for i, value := range s.values {
			command := "V"
			if i == 0 {
				command = "M0 "
			}
			fmt.Fprintf(&path, "%s%.2fH%.2f", command, 100-100*value/top, width*float64(i+1))
		}
		p.Lines = append(p.Lines, plotLine{Name: s.name, Class: s.class, Path: path.String()})
	}
	return p
}

// roundUp returns the least of 1, 2 and 5 times a power of ten that is no less than x.
func roundUp(x float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(x)))
	for _, factor := range []float64{1, 2, 5} {
		if factor*power >= x*(1-1e-9) {
			return factor * power
		}
	}
	return 10 * power
}

// timeTicks marks up to seven round times, in UTC.
func timeTicks(start time.Time, length time.Duration) (ticks []tick) {
	const day, most = 24 * time.Hour, 6
	step := (length/most/day + 1) * day
	for _, round := range []time.Duration{
		day, 12 * time.Hour, 6 * time.Hour, 3 * time.Hour, time.Hour, 30 * time.Minute, 10 * time.Minute,
		5 * time.Minute, time.Minute, 30 * time.Second, 10 * time.Second, 5 * time.Second, time.Second,
	} {
		if round*most >= length {
			step = round
		}
	}
	layout := "15:04"
	switch {
	case step >= day:
		layout = "Jan 2"
	case length >= day:
		layout = "Jan 2 15:04"
	case step < time.Minute:
		layout = time.TimeOnly
	}
	for at := start.Add(-1).Truncate(min(step, day)).Add(min(step, day)); at.Sub(start) <= length; at = at.Add(step) {
		ticks = append(ticks,
			tick{At: 100 * float64(at.Sub(start)) / float64(max(length, 1)), Label: at.UTC().Format(layout)})
	}
	return ticks
}

func plainNumber(x float64) string { return strconv.FormatFloat(math.Round(x*1000)/1000, 'f', -1, 64) }
