package cpu

import (
	"github.com/toxpipe/toxpipe/internal/compute"
	"github.com/toxpipe/toxpipe/internal/compute/cpu/kernel"
)

// matrix is an affine map's weights, stored transposed as panels: a row for each input and a column
// for each output. The forward product reads them as they lie, and AdamW updates them in place.
//
// In bfloat16 there is still only one copy. The operand holds the high half of each float32, in
// pairs, and low holds the other half, unless that will never be needed.
type matrix struct {
	*network
	depth           int
	inputs, outputs int // padded
	operand, low    panels
	moments         [2]panels
	held            panels // the gradient so far, in a network that accumulates
}

func newMatrix(n *network, shape compute.Matrix) *matrix {
	m := &matrix{network: n, depth: shape.Depth, inputs: pad(shape.Cols), outputs: pad(shape.Rows)}
	m.operand = n.memory.panels(pad(m.inputs/n.pack), m.outputs)
	if n.pack > 1 && n.needsExactWeights() {
		m.low = n.memory.panels(m.operand.rows, m.outputs)
	}
	if n.trains() {
		m.moments = [2]panels{n.memory.panels(m.inputs, m.outputs), n.memory.panels(m.inputs, m.outputs)}
	}
	if n.limits.Accumulates {
		m.held = n.memory.panels(m.inputs, m.outputs)
	}
	return m
}

// region is a run of inputs in one panel of outputs.
type region struct{ output, input, inputs int }

func (m *matrix) isSplit(part compute.Part) bool { return part == compute.Weights && m.pack > 1 }

func (m *matrix) halves(s *scratch, r region) (high, low block) {
	high = m.operand.band(r.output, r.input/2, r.inputs/2)
	if m.low.data == nil {
		return high, s.operand // nobody reads it
	}
	return high, m.low.band(r.output, r.input/2, r.inputs/2)
}

// place is where a region's float32 values are worked on: where they lie, unless they are split.
func (m *matrix) place(s *scratch, part compute.Part, r region) block {
	switch {
	case m.isSplit(part):
		return s.spare.Sub(0, 0, r.inputs, m.operand.width(r.output))
	case part == compute.Weights:
		return m.operand.band(r.output, r.input, r.inputs)
	}
	return m.moments[part-compute.FirstMoment].band(r.output, r.input, r.inputs)
}

// update applies AdamW to a region.
func (m *matrix) update(s *scratch, r region, grad block) {
	first, second := m.place(s, compute.FirstMoment, r), m.place(s, compute.SecondMoment, r)
	if m.isSplit(compute.Weights) {
		high, low := m.halves(s, r)
		m.AdamWSplit(high, low, first, second, grad, m.adam(m.depth))
	} else {
		m.AdamW(m.place(s, compute.Weights, r), first, second, grad, m.adam(m.depth))
	}
}

// footprint is the memory that update touches.
func (m *matrix) footprint(r region) [4][]float32 {
	return [4][]float32{
		m.moments[0].span(r.output, r.input, r.inputs),
		m.moments[1].span(r.output, r.input, r.inputs),
		m.operand.span(r.output, r.input/m.pack, r.inputs/m.pack),
		m.low.span(r.output, r.input/m.pack, r.inputs/m.pack),
	}
}

// eachSquare visits the panels in parallel, and each one's inputs in order. It gives a region, the
// same part of values, and scratch space for that part with its padding.
func (m *matrix) eachSquare(values block, visit func(s *scratch, r region, exact, padded block)) {
	m.pool.run(m.operand.count(), func(thread, panel int) {
		s, output := &m.scratch[thread], panel*panelWidth
		for input := 0; input < m.inputs; input += panelWidth {
			r := region{output, input, min(panelWidth, m.inputs-input)}
			exact := values.Sub(output, input, min(panelWidth, values.Rows-output), min(panelWidth, values.Cols-input))
			visit(s, r, exact, s.tile.Sub(0, 0, m.operand.width(output), r.inputs))
		}
	})
}

// turn transposes a square of values into dst, by way of padded.
func (m *matrix) turn(dst, exact, padded block) {
	if exact.Rows != padded.Rows || exact.Cols != padded.Cols {
		padded.Clear()
	}
	m.copyExact(padded.Sub(0, 0, exact.Rows, exact.Cols), exact)
	m.Transpose(dst, padded)
}

func (m *matrix) write(part compute.Part, values block) {
	m.eachSquare(values, func(s *scratch, r region, exact, padded block) {
		place := m.place(s, part, r)
		m.turn(place, exact, padded)
		if m.isSplit(part) {
			high, low := m.halves(s, r)
			m.Split(high, low, place)
		}
	})
}

func (m *matrix) read(part compute.Part, values block) {
	m.eachSquare(values, func(s *scratch, r region, exact, padded block) {
		place := m.place(s, part, r)
		if m.isSplit(part) {
			high, low := m.halves(s, r)
			m.Join(high, low, place)
		}
		m.Transpose(padded, place)
		m.copyExact(exact, padded)
	})
}

// flip writes a region as the operand of the backward product, whose depth runs over the outputs.
// Doing so as the product goes costs less than the memory traffic of a second copy.
func (m *matrix) flip(s *scratch, dst block, r region) {
	src := m.operand.band(r.output, r.input/m.pack, pad(r.inputs/m.pack))
	if m.pack == 1 {
		m.Transpose(dst, src)
		return
	}
	rowMajor := kernel.Dense(s.spare.Data, src.Cols, src.Rows)
	m.Transpose(rowMajor, src)
	m.Interleave(dst, rowMajor)
}
