package scheduler.databases_test

import data.scheduler.databases

test_applies_to_databases_only if {
	databases.applies with input.pod.metadata.labels as {"tier": "db"}
	not databases.applies with input.pod.metadata.labels as {"tier": "web"}
}

test_refuses_a_spot_node if {
	databases.deny == {"node(s) were spot nodes"} with input.node.metadata.labels as {"pool": "spot"}
}

test_prefers_an_ssd if {
	databases.score == 100 with input.node.metadata.labels as {"disk": "ssd"}
}
