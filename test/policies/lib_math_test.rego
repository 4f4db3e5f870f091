package lib.math_test

import data.lib.math

test_ln_is_right_to_twelve_places if {
	known := {
		1: 0,
		2: 0.6931471805599453,
		3: 1.0986122886681098,
		5: 1.6094379124341003,
		45: 3.8066624897703196,
		46: 3.828641396489095,
		5002: 8.517593111437565,
	}
	every x, want in known {
		abs(math.ln(x) - want) < 1e-12
	}
}

test_ln_is_undefined_below_one if not math.ln(0)
