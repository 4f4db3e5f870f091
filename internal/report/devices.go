package report

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/simulate"
)

func deviceName(driver, pool, device string) string { return driver + "/" + pool + "/" + device }

// deviceSection lists the devices that the pods of a simulation get.
func deviceSection(outcomes []simulate.Outcome) section {
	s := section{Title: "Devices", Head: []string{"Namespace", "Pod", "Claim", "Request", "Device"}}
	for _, o := range outcomes {
		for _, d := range o.Devices {
			name := deviceName(d.Driver, d.Pool, d.Device)
			s.Rows = append(s.Rows, textRow(o.Pod.Namespace, o.Pod.Name, d.Claim, d.Request, name))
		}
	}
	return s
}

func deviceFact(devices []evaluator.AllocatedDevice) fact {
	var names []string
	for _, d := range devices {
		names = append(names, deviceName(d.Driver, d.Pool, d.Device)+" for "+d.Claim+"/"+d.Request)
	}
	return fact{"Devices", strings.Join(names, ", ")}
}

// deviceScoreSection lists the winning node's devices, highest score first.
func deviceScoreSection(x *simulate.Explanation) section {
	s := section{Title: "Device scores on " + x.Winner, Head: []string{"Device", "Score"}}
	scores := slices.Clone(x.DeviceScores)
	slices.SortStableFunc(scores, func(a, b evaluator.DeviceScore) int { return cmp.Compare(b.Score, a.Score) })
	for _, d := range scores {
		s.Rows = append(s.Rows, textRow(deviceName(d.Driver, d.Pool, d.Device), strconv.FormatFloat(d.Score, 'f', -1, 64)))
	}
	return s
}
