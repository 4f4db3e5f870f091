# METADATA
# description: Some teams keep away from each other's larger pods.
# custom:
#   params: {rivals: {ads: [search, ml], ml: [ads], billing: [infra]}}
package scheduler.rival_teams

deny contains message if {
	neighbor := input.neighbors[_]
	neighbor.requests.cpu > 140
	neighbor.labels.team in input.params.rivals[input.pod.metadata.labels.team]
	message := sprintf("node(s) ran pods of team %s", [neighbor.labels.team])
}
