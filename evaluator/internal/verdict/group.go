package verdict

import "math/bits"

// grouper splits rows into groups that agree on a class and on every column.
type grouper struct {
	of      []int32 // each row's group, parallel to the rows given to split
	leaders []int32 // each group's first row

	cells  []groupCell // an open-addressed hash table
	filled []int32     // the cells to clear
}

type groupCell struct {
	value    int64
	previous int32
	group    int32 // plus one; 0 is empty
}

// split groups rows, which are indexes into slots and into each column. class and any column may be nil.
func (g *grouper) split(rows, slots, class []int32, columns [][]int64) {
	g.of = Resize(g.of, len(rows))
	if size := 2 << bits.Len(uint(len(rows))); len(g.cells) < size {
		g.cells = make([]groupCell, size)
	}
	if class == nil {
		clear(g.of)
	} else {
		for i, row := range rows {
			g.of[i] = class[slots[row]]
		}
	}
	refined := false
	for _, column := range columns {
		if column != nil {
			g.refine(rows, column)
			refined = true
		}
	}
	if !refined {
		g.refine(rows, nil)
	}
}

// refine splits the groups by one more column, and numbers them densely.
func (g *grouper) refine(rows []int32, column []int64) {
	g.leaders, g.filled = g.leaders[:0], g.filled[:0]
	mask := uint64(len(g.cells) - 1)
	var cell *groupCell
	for i, row := range rows {
		previous, value := g.of[i], int64(0)
		if column != nil {
			value = column[row]
		}
		if cell != nil && cell.value == value && cell.previous == previous { // most rows are like the one before
			g.of[i] = cell.group - 1
			continue
		}
		at := (uint64(value)*0x9e3779b97f4a7c15 + uint64(previous)*0xc2b2ae3d27d4eb4f) >> 32 & mask
		cell = &g.cells[at]
		for cell.group != 0 && (cell.value != value || cell.previous != previous) {
			at = (at + 1) & mask
			cell = &g.cells[at]
		}
		if cell.group == 0 {
			g.leaders, g.filled = append(g.leaders, row), append(g.filled, int32(at))
			*cell = groupCell{value, previous, int32(len(g.leaders))}
		}
		g.of[i] = cell.group - 1
	}
	for _, at := range g.filled {
		g.cells[at].group = 0
	}
}

// collect returns the slots of each group, in the memory of room. rows are those that were split.
func (g *grouper) collect(room, rows, slots []int32) [][]int32 {
	sizes := make([]int, len(g.leaders))
	for _, group := range g.of {
		sizes[group]++
	}
	groups := make([][]int32, len(sizes))
	for group, size := range sizes {
		groups[group] = room[:0:size]
		room = room[size:]
	}
	for i, row := range rows {
		groups[g.of[i]] = append(groups[g.of[i]], slots[row])
	}
	return groups
}
