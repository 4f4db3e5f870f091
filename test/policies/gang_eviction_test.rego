package scheduler.gang_eviction_test

import data.scheduler.gang_eviction

test_a_member_has_a_cost if {
	gang_eviction.eviction_cost == 7 with input as {"victim": {"gang": "train"}, "params": {"cost": 7}}
}

test_a_surplus_member_costs_less if {
	given := {"victim": {"gang": "train", "surplus": true}, "params": {"cost": 7000}}
	gang_eviction.eviction_cost == 7 with input as given
}

test_a_lone_pod_has_none if {
	not gang_eviction.eviction_cost with input as {"victim": {"name": "lone"}, "params": {"cost": 7}}
	not gang_eviction.eviction_cost with input as {}
}
