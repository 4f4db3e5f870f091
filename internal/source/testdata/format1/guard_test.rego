package scheduler.guard_test

import data.scheduler.guard

test_spot_is_closed if {
	guard.deny == {"node(s) were in a closed pool"} with input as {"node": {"metadata": {"labels": {"pool": "spot"}}}}
}
