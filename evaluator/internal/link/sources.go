package link

// Sources returns what the set's bundles were loaded from, and whether it has others that no source gave.
func (s *Set) Sources() (sources []Source, hasOthers bool) {
	for _, b := range s.bundles {
		if b.source == nil {
			hasOthers = true
		} else {
			sources = append(sources, *b.source)
		}
	}
	return sources, hasOthers
}
