package scheduler.make_room_test

import data.scheduler.make_room

_given(wanted, victim, priority) := {
	"pod": {"spec": {"priority": 10}},
	"requests": {"nvidia.com/gpu": wanted},
	"victim": {"requests": victim, "priority": priority},
	"params": {"resource": "nvidia.com/gpu", "large": 8},
}

test_applies_to_large_pods if {
	make_room.applies with input as _given(8, {}, 0)
	not make_room.applies with input as _given(4, {}, 0)
}

test_offers_small_gpu_pods if make_room.allow_move with input as _given(8, {"nvidia.com/gpu": 2}, 10)

test_offers_no_other if {
	every given in [_given(8, {"nvidia.com/gpu": 8}, 0), _given(8, {}, 0), _given(8, {"nvidia.com/gpu": 2}, 11)] {
		not make_room.allow_move with input as given
	}
}
