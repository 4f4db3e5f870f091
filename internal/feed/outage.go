package feed

import (
	"errors"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

// outage is a failure that may last until some pod has been placed, because a server is down or an API group has yet to be
// installed. A feed's default stands in for nothing else, so that a slip does not pass for permission.
type outage struct{ error }

func (o outage) Unwrap() error { return o.error }

// defaults reports whether rules see a feed's default, if it has never been read and fails so.
func defaults(f evaluator.Feed, failure error) bool {
	_, isOutage := errors.AsType[outage](failure)
	return f.Default != "" && isOutage && !errors.Is(failure, errTooLarge)
}
