package queue

import "container/heap"

// itemHeap is a heap from which any item can be removed. An item is in one heap at most.
type itemHeap struct {
	items []*Item
	order func(a, b *Item) int
}

func (h *itemHeap) first() *Item {
	if len(h.items) == 0 {
		return nil
	}
	return h.items[0]
}

func (h *itemHeap) push(it *Item) { heap.Push(h, it) }

// leaveHeap takes an item out of the heap that holds it, if any does.
func (it *Item) leaveHeap() {
	if it.heap != nil {
		heap.Remove(it.heap, it.index)
	}
	it.class = nil
}

// update lets change alter the order of any item.
func (h *itemHeap) update(change func(*Item)) {
	for _, it := range h.items {
		change(it)
	}
	heap.Init(h)
}

func (h *itemHeap) Len() int           { return len(h.items) }
func (h *itemHeap) Less(i, j int) bool { return h.order(h.items[i], h.items[j]) < 0 }

func (h *itemHeap) Swap(i, j int) {
	h.items[i], h.items[j] = h.items[j], h.items[i]
	h.items[i].index = i
	h.items[j].index = j
}

func (h *itemHeap) Push(x any) {
	it := x.(*Item)
	it.heap = h
	it.index = len(h.items)
	h.items = append(h.items, it)
}

func (h *itemHeap) Pop() any {
	last := len(h.items) - 1
	it := h.items[last]
	h.items[last] = nil
	h.items = h.items[:last]
	it.heap = nil
	return it
}
