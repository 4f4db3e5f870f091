# METADATA
# description: Matches tolerations against taints.
package lib.tolerations

# METADATA
# description: True if any of the tolerations covers the taint.
tolerate(tolerations, taint) if {
	some toleration in tolerations
	object.get(toleration, "effect", "") in {"", taint.effect}
	object.get(toleration, "key", "") in {"", taint.key}
	_covers_value(toleration, taint)
}

_covers_value(toleration, _) if toleration.operator == "Exists"

_covers_value(toleration, taint) if {
	object.get(toleration, "operator", "") in {"", "Equal"}
	object.get(toleration, "value", "") == object.get(taint, "value", "")
}

_covers_value(toleration, taint) if {
	toleration.operator == "Gt"
	_integer(taint.value) > _integer(toleration.value)
}

_covers_value(toleration, taint) if {
	toleration.operator == "Lt"
	_integer(taint.value) < _integer(toleration.value)
}

# Kubernetes compares only decimal integers, with no plus sign and no leading zero.
_integer(text) := to_number(text) if regex.match(`^(0|-?[1-9][0-9]{0,18})$`, text)
