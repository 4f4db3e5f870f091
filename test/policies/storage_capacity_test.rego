package scheduler.storage_capacity_test

import data.scheduler.storage_capacity

_most_free := [{"utilization": 0, "score": 10}, {"utilization": 100, "score": 0}]

_existing(class, request, capacity) := {"class": class, "request": request, "capacity": capacity, "matched": true}

_new(class, request, capacity) := {"class": class, "request": request, "capacity": capacity, "matched": false}

_score(shape, fits) := score if {
	# regal ignore:with-outside-test-context
	score := storage_capacity.score with input as {"claim_fits": fits, "params": {"shape": shape}}
}

test_applies_to_delayed_claims_from_1_37 if {
	claims := [{"binding": "bound"}, {"binding": "delayed"}]
	storage_capacity.applies with input as {"kubernetes_version": {"minor": 37}, "claims": claims}
	not storage_capacity.applies with input as {"kubernetes_version": {"minor": 36}, "claims": claims}
	not storage_capacity.applies with input as {"kubernetes_version": {"minor": 37}, "claims": [{"binding": "bound"}]}
}

test_more_free_storage_scores_higher if {
	_score(_most_free, [_new("fast", 10, 100)]) == 90
	_score(_most_free, [_new("fast", 10, 15)]) == 34
}

test_new_volumes_share_their_class if _score(_most_free, [_new("fast", 10, 100), _new("fast", 30, 100)]) == 60

test_existing_volumes_add_up if _score(_most_free, [_existing("fast", 10, 100), _existing("fast", 30, 100)]) == 80

test_existing_volumes_hide_new_ones if _score(_most_free, [_existing("fast", 50, 100), _new("slow", 1, 100)]) == 50

test_classes_are_averaged if _score(_most_free, [_new("fast", 10, 100), _new("slow", 15, 100)]) == 88

test_too_little_or_no_capacity_is_full if {
	_score(_most_free, [_new("fast", 60, 100), _new("fast", 60, 100)]) == 0
	_score(_most_free, [_new("fast", 0, 0)]) == 0
}

test_unknown_capacity_does_not_count if {
	unknown := {"class": "slow", "request": 10, "matched": false}
	_score(_most_free, [unknown]) == 0
	_score(_most_free, [unknown, _new("fast", 10, 100)]) == 90
}

test_shape_is_a_broken_line if {
	shape := [{"utilization": 20, "score": 2}, {"utilization": 50, "score": 9}, {"utilization": 80, "score": 5}]
	scores := [_score(shape, [_new("fast", request, 100)]) | some request in [0, 20, 21, 50, 51, 80, 99]]
	scores == [20, 20, 22, 90, 89, 50, 50]
}

test_missing_input_scores_nothing if {
	not storage_capacity.applies with input as {}
	storage_capacity.score == 0 with input as {}
}
