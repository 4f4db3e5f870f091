package cluster

// Held counts what exists only in memory. On a quiet cluster all are 0.
func (s *State) Held() (assumed, reservations, nominated int) {
	for _, pod := range s.pods {
		if pod.assumed {
			assumed++
		}
	}
	holding := map[*Reservation]bool{}
	for _, r := range s.reservations {
		holding[r] = true
	}
	s.storage.promisedVolumes.addHolders(holding)
	s.storage.promisedClaims.addHolders(holding)
	s.devices.promised.addHolders(holding)
	return assumed, len(holding), len(s.nominations.nodeOf)
}

func (p promises[K, V]) addHolders(to map[*Reservation]bool) {
	for _, made := range p {
		for _, one := range made {
			to[one.by] = true
		}
	}
}
