package schedule

import (
	"container/heap"
	"iter"
	"time"
)

// agenda finds the probes that are due without looking at the others. Steps come more often the
// more webhooks there are, so looking at all of them in each would cost their square.
type agenda[T any] struct{ entries []agendaEntry[T] }

type agendaEntry[T any] struct {
	item   T
	pacing *pacing
}

// set replaces the items. From then on, each one's pacing keeps its own place in the agenda.
func (a *agenda[T]) set(items []T, pacingOf func(T) *pacing) {
	for _, e := range a.entries {
		e.pacing.agenda = nil
	}
	a.entries = make([]agendaEntry[T], 0, len(items))
	for _, item := range items {
		a.Push(agendaEntry[T]{item, pacingOf(item)})
	}
	heap.Init(a)
}

// due yields the items whose time has come, and asks for a wake-up when the next one's does. Their
// pacings must not change until it ends.
func (a *agenda[T]) due(orders *Orders, now time.Time) iter.Seq[T] {
	return func(yield func(T) bool) { a.visit(0, orders, now, yield) }
}

func (a *agenda[T]) visit(i int, orders *Orders, now time.Time, yield func(T) bool) bool {
	if i >= len(a.entries) {
		return true
	}
	if p := a.entries[i].pacing; !p.isDue(now) {
		orders.wakeAt(p.due())
		return true
	}
	return yield(a.entries[i].item) && a.visit(2*i+1, orders, now, yield) && a.visit(2*i+2, orders, now, yield)
}

func (a *agenda[T]) Len() int { return len(a.entries) }

// Less puts the probes that are not planned at all last.
func (a *agenda[T]) Less(i, j int) bool {
	first, second := a.entries[i].pacing.due(), a.entries[j].pacing.due()
	return !first.IsZero() && (second.IsZero() || first.Before(second))
}

func (a *agenda[T]) Swap(i, j int) {
	a.entries[i], a.entries[j] = a.entries[j], a.entries[i]
	a.entries[i].pacing.place, a.entries[j].pacing.place = i, j
}

func (a *agenda[T]) Push(entry any) {
	e := entry.(agendaEntry[T])
	e.pacing.agenda, e.pacing.place = a, len(a.entries)
	a.entries = append(a.entries, e)
}

func (a *agenda[T]) Pop() any {
	last := a.entries[len(a.entries)-1]
	last.pacing.agenda, a.entries = nil, a.entries[:len(a.entries)-1]
	return last
}
