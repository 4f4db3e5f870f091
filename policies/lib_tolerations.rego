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
