package column

// Stack hands out scratch columns without allocating. They are given back in the reverse order,
// and hold whatever their last user left. The zero value is empty and ready.
type Stack[T any] struct {
	blocks [][]T
	top    Mark
}

// Mark is a height of a Stack. The zero Mark is the bottom.
type Mark struct {
	block, used int
	taken       int
}

// Take returns a column of n values.
func (s *Stack[T]) Take(n int) []T {
	for s.top.block < len(s.blocks) && s.top.used+n > len(s.blocks[s.top.block]) {
		s.top.block++
		s.top.used = 0
	}
	if s.top.block == len(s.blocks) {
		const smallestBlock = 64
		s.blocks = append(s.blocks, make([]T, max(2*n, s.top.taken/2, smallestBlock)))
	}
	start := s.top.used
	s.top.used += n
	s.top.taken += n
	return s.blocks[s.top.block][start : start+n : start+n]
}

// Trim gives back the unused capacity of the column that was taken last.
func (s *Stack[T]) Trim(last []T) []T {
	spare := cap(last) - len(last)
	s.top.used -= spare
	s.top.taken -= spare
	return last[:len(last):len(last)]
}

// Taken returns how many values are in use.
func (s *Stack[T]) Taken() int { return s.top.taken }

// Mark returns the present height.
func (s *Stack[T]) Mark() Mark { return s.top }

// Release gives back all that was taken since the mark.
func (s *Stack[T]) Release(mark Mark) { s.top = mark }
