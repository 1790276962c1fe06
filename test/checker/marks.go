package checker

// mark is a number that must not go back.
type mark struct {
	floor   int64
	doubted map[int64]bool
}

func (h *History) mark(name string) *mark {
	if h.marks[name] == nil {
		put(&h.marks, name, &mark{floor: -1, doubted: map[int64]bool{}})
	}
	return h.marks[name]
}

// Raise notes that a named number which only grows, such as a group's committed
// offset, has been acknowledged at a value.
func (h *History) Raise(name string, value int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	m := h.mark(name)
	m.floor = max(m.floor, value)
}

// Doubt notes that a request to set the number got no answer. It may yet take
// effect, even after later ones.
func (h *History) Doubt(name string, value int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.mark(name).doubted[value] = true
}

// Ask is called before a request for the number, and its result with the
// answer, which must not be below any value acknowledged or seen before Ask.
func (h *History) Ask(name string) (answered func(value int64)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	m := h.mark(name)
	floor := m.floor
	return func(value int64) {
		h.mu.Lock()
		defer h.mu.Unlock()
		if value < floor && !m.doubted[value] {
			h.report(WentBack, "%s was %d, and later %d", name, floor, value)
		}
		m.floor = max(m.floor, value)
	}
}
