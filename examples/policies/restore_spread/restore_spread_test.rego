package scheduler.restore_spread_test

import data.scheduler.restore_spread

_given(here, fewest) := {
	"counts": {"siblings": {"has_domain": true, "here": here, "min": fewest}},
	"params": {"max_skew": 1},
}

test_moves_a_pod_out_of_a_crowded_zone if count(restore_spread.move) == 1 with input as _given(1, 0)

test_leaves_an_even_spread if count(restore_spread.move) == 0 with input as _given(1, 1)

test_counts_the_pods_of_the_controller if {
	given := {"owners": [{"selector": {"matchLabels": {"app": "web"}}}], "params": {"topology_key": "zone"}}
	restore_spread.applies with input as given
	restore_spread.counts.siblings.selector == {"matchLabels": {"app": "web"}} with input as given
	not restore_spread.applies with input as {"owners": []}
}
