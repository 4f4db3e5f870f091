package policytest

import (
	"math"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

// Coverage tells which lines of Rego the tests ran.
type Coverage struct {
	Lines
	Files []FileCoverage `json:"files"`
	// NotMeasured names the policies that are written in CEL, which has no line coverage.
	NotMeasured []string `json:"notMeasured"`
}

// FileCoverage is the coverage of one Rego file.
type FileCoverage struct {
	File string `json:"file"`
	Lines
	UncoveredLines []int `json:"uncoveredLines"`
}

// Lines counts the lines on which a rule's head or an expression stands.
type Lines struct {
	Covered int `json:"covered"`
	Total   int `json:"total"`
	// Percent is rounded down to a tenth, so that 100 means all. It is 0 if there are no lines.
	Percent float64 `json:"percent"`
}

func (l *Lines) add(covered, uncovered int) {
	l.Covered += covered
	l.Total += covered + uncovered
	l.Percent = math.Floor(1000*float64(l.Covered)/float64(max(l.Total, 1))) / 10
}

// NewCoverage returns an empty one, to which Suite.Test adds.
func NewCoverage() *Coverage { return &Coverage{Files: []FileCoverage{}, NotMeasured: []string{}} }

func (c *Coverage) addSuite(s *Suite, traced *evaluator.Coverage) {
	for _, lines := range traced.Of(s.Bundle) {
		file := FileCoverage{File: lines.File, UncoveredLines: lines.Uncovered}
		file.add(len(lines.Covered), len(lines.Uncovered))
		if file.Total > 0 {
			c.add(len(lines.Covered), len(lines.Uncovered))
			c.Files = append(c.Files, file)
		}
	}
	for _, p := range s.Policies() {
		if p.Language == "cel" && !slices.Contains(c.NotMeasured, p.Name) {
			c.NotMeasured = append(c.NotMeasured, p.Name)
		}
	}
}
