package cpu

import (
	"math"
	"slices"

	"github.com/toxpipe/toxpipe/internal/compute"
	"github.com/toxpipe/toxpipe/internal/compute/cpu/kernel"
)

// queryRows is how many queries attend at once. It keeps a long text's weights in cache.
const queryRows = 48

// The thirds of a row of the attention's input.
const (
	query = iota
	key
	value
)

// attention has a task for each head of each text. It works in float32 at every precision, and the
// backward pass works the weights out again rather than keep them.
type attention struct {
	*pass
	in           input
	out          *tensor
	count, width int // of heads
	scale        float32
	drop         compute.Drop
}

// headScratch is one thread's working memory for one head.
type headScratch struct {
	rows              panels // [keys, width]: K or V
	keysT, valuesT    panels // [width, keys]
	asking            panels // [queries, width]: Q, or the output's gradient
	weights, kept, dW block  // [queries, keys]
	flipped           block  // [keys, queries]
	ragged            block  // [keys, width]
}

// keyMask is added to scores, from an offset that puts the step at the text's end. The keys that
// pad a text then get no weight.
var keyMask = append(make([]float32, compute.MaxTextTokens), slices.Repeat([]float32{float32(math.Inf(-1))}, unit)...)

func (p *pass) planHeads() {
	keys, width := pad(p.limits.Longest), 0
	for _, op := range p.graph.Ops {
		if a, ok := op.(*compute.Attention); ok {
			width = max(width, pad(p.graph.Tensors[a.Out].Cols/a.Heads))
		}
	}
	for range p.pool.threads() {
		m := &p.memory
		h := headScratch{rows: m.panels(keys, width), keysT: m.panels(width, keys), weights: m.spread(queryRows, keys), ragged: m.spread(keys, width)}
		if p.learns {
			h.valuesT, h.asking = m.panels(width, keys), m.panels(queryRows, width)
			h.kept, h.dW, h.flipped = m.spread(queryRows, keys), m.spread(queryRows, keys), m.spread(keys, queryRows)
		}
		p.heads = append(p.heads, h)
	}
}

func newAttention(p *pass, o *compute.Attention, in input, out *tensor) *attention {
	width := out.Cols / o.Heads
	return &attention{pass: p, in: in, out: out, count: o.Heads, width: width, scale: float32(1 / math.Sqrt(float64(width))), drop: o.Drop}
}

// head is one task.
type head struct {
	*attention
	*headScratch
	index        int
	start, keys  int       // the text's tokens
	row, queries int       // the text's rows of the output
	ahead        []float32 // what is left to fetch of this head's share of the next text
}

func (a *attention) byHead(task func(h head)) phase {
	return phase{func() int { return a.size.Texts * a.count }, func(thread, i int) {
		text := i / a.count
		h := head{attention: a, headScratch: &a.heads[thread], index: i % a.count}
		h.start, h.keys = a.in.text(text)
		h.row, h.queries = a.out.text(text)
		if text+1 < a.size.Texts {
			h.ahead = a.shareOf(text+1, h.index)
		}
		task(h)
	}}
}

// shareOf is one of as many runs of a text's input as there are heads, or nil if the text would
// not stay in cache. Fetching whole rows is far quicker than a head's own short runs of each.
func (a *attention) shareOf(text, index int) []float32 {
	const mostWords = 128 << 10
	in := a.in.wide.Band(a.in.text(text))
	words := in.Rows * in.Stride
	if words > mostWords {
		return nil
	}
	return in.Data[words*index/a.count : words*(index+1)/a.count]
}

func (a *attention) forward() []phase {
	phases := []phase{a.byHead(head.attend)}
	if a.out.narrowed {
		phases = append(phases, a.out.byGroup(func(row, rows int) { a.out.publish(row, 0, a.out.wide.Band(row, rows)) }))
	}
	return phases
}

func (a *attention) backward() []phase { return []phase{a.byHead(head.passBack)} }

// third is the head's Q, K or V in the input, or in its gradient.
func (h *head) third(of block, which int) block {
	return of.Sub(h.start, which*h.out.Cols+h.index*h.width, h.keys, h.width)
}

// result is the head's part of the output, or of its gradient.
func (h *head) result(of block) block { return of.Sub(h.row, h.index*h.width, h.queries, h.width) }

// arrange copies src into panels, and pads it with rows of zeros.
func (h *head) arrange(into panels, src block) panels {
	m := into.shaped(pad(src.Rows), pad(src.Cols))
	for col := 0; col < src.Cols; col += panelWidth {
		cols := min(panelWidth, src.Cols-col)
		h.copyExact(m.band(col, 0, src.Rows).Sub(0, 0, src.Rows, cols), src.Sub(0, col, src.Rows, cols))
		clear(m.span(col, src.Rows, m.rows-src.Rows))
	}
	return m
}

func (h *head) transposed(into, src panels) panels {
	m := into.shaped(src.cols, src.rows)
	for col := 0; col < src.cols; col += panelWidth {
		for row := 0; row < src.rows; row += panelWidth {
			h.Transpose(m.band(row, col, src.width(col)), src.band(col, row, m.width(row)))
		}
	}
	return m
}

// multiply sets c = start + left·right, over as much depth as left has.
func (h *head) multiply(c, start, left block, right panels) {
	sums := c
	if c.Cols != right.cols { // the kernel would write over the next head's columns
		sums = h.ragged.Sub(0, 0, c.Rows, right.cols)
		kernel.CopyAny(sums, start)
		start = sums
	}
	for col := 0; col < right.cols; col += panelWidth {
		cols := right.width(col)
		ahead := h.ahead[:min(len(h.ahead), kernel.Fetches(c.Rows, left.Cols))]
		h.Multiply(sums.Sub(0, col, c.Rows, cols), start.Sub(0, col, c.Rows, cols), left, right.band(col, 0, left.Cols), ahead)
		h.ahead = h.ahead[len(ahead):]
	}
	if c.Cols != right.cols {
		kernel.CopyAny(c, sums)
	}
}

// weigh gives the weights of the queries from first on, before and after dropout.
func (h *head) weigh(first int, queries block, keysT panels) (weights, kept block) {
	weights = h.weights.Reshaped(queries.Rows, keysT.cols)
	h.multiply(weights, kernel.Repeat(keyMask[compute.MaxTextTokens-h.keys:]), queries, keysT)
	h.Softmax(weights, h.scale)
	if !h.drops(h.drop) {
		return weights, weights
	}
	kept = h.kept.Reshaped(weights.Rows, weights.Cols)
	counter := compute.AttentionCounter(h.start+first, h.index, h.count, 0)
	h.Dropout(kept, weights, h.mask(h.drop, counter, int(compute.AttentionCounter(1, 0, h.count, 0))))
	return weights, kept
}

func (h head) attend() {
	keysT := h.transposed(h.keysT, h.arrange(h.rows, h.third(h.in.wide, key)))
	values := h.arrange(h.rows, h.third(h.in.wide, value))
	for first := 0; first < h.queries; first += queryRows {
		rows := min(queryRows, h.queries-first)
		_, kept := h.weigh(first, h.third(h.in.wide, query).Band(first, rows), keysT)
		h.multiply(h.result(h.out.wide).Band(first, rows), h.zeros, kept.Sub(0, 0, rows, h.keys), values)
	}
}

func (h head) passBack() {
	valuesT := h.transposed(h.valuesT, h.arrange(h.rows, h.third(h.in.wide, value)))
	keys := h.arrange(h.rows, h.third(h.in.wide, key))
	keysT := h.transposed(h.keysT, keys)
	dQueries := h.third(h.in.grad, query)
	if h.queries < h.keys && !h.in.adds {
		dQueries.Clear()
	}
	for first := 0; first < h.queries; first += queryRows {
		rows := min(queryRows, h.queries-first)
		queries, dOut, dQuery := h.third(h.in.wide, query).Band(first, rows), h.result(h.out.grad).Band(first, rows), dQueries.Band(first, rows)
		weights, kept := h.weigh(first, queries, keysT)
		dScores := h.dW.Reshaped(rows, weights.Cols)
		h.multiply(dScores, h.zeros, dOut, valuesT)
		h.SoftmaxBack(dScores, weights, kept, h.scale)
		h.multiply(dQuery, h.in.prior(dQuery), dScores.Sub(0, 0, rows, h.keys), keys)
		h.sumOverQueries(key, first, dScores, queries)
		h.sumOverQueries(value, first, kept, dOut)
	}
}

// sumOverQueries adds leftᵀ·right, for the queries from first on, to the gradient of K or V.
func (h *head) sumOverQueries(which, first int, left, right block) {
	grad, flipped := h.third(h.in.grad, which), h.flipped.Sub(0, 0, left.Cols, pad(left.Rows))
	start := grad
	if first == 0 {
		start = h.in.prior(grad)
	}
	h.Transpose(flipped, left.Band(0, pad(left.Rows)))
	h.multiply(grad, start, flipped.Sub(0, 0, h.keys, left.Rows), h.arrange(h.asking, right))
}
