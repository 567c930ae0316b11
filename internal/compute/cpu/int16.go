package cpu

import "github.com/toxpipe/toxpipe/internal/compute"

// roundedBuffers hold a layer's operands in int16. Tensors and weights that learn stay in float32, as
// each of a layer's three products scales its operands along another depth; see kernel.Int16.
type roundedBuffers struct {
	rows      block // [rows, inputs]: the layer's input or, going backward, [rows, outputs]: its gradient
	rowScales []float32
	// For the weights' gradient, whose operands are back.flippedIn and back.gradPanels.
	inputScales, outputScales []float32
	threads                   []roundedScratch
}

// roundedScratch is one thread's working memory.
type roundedScratch struct {
	columns block // a panel of rounded weights, or of the input on its way to flippedIn
	scales  []float32
}

func newRoundedBuffers(p *pass) *roundedBuffers {
	m := &p.memory
	b := &roundedBuffers{
		rows: m.spread(p.limit.Tokens, p.widest/2), rowScales: m.words(p.limit.Tokens),
		inputScales: m.words(p.widest), outputScales: m.words(p.widest),
	}
	for range p.pool.threads() {
		columns := m.dense(pad(max(depthChunk, p.limit.Tokens+1)/2), panelWidth)
		b.threads = append(b.threads, roundedScratch{columns: columns, scales: m.words(panelWidth)})
	}
	return b
}

// roundRows makes values, which are the rows from row on, the left operand of byWeights.
func (a *affine) roundRows(row int, values block) {
	rounded := a.rounded.rows.Reshaped(a.out.rows(), values.Cols/2)
	a.RoundRows(rounded.Band(row, values.Rows), values, a.rounded.rowScales[row:])
}

func (a *affine) roundInput() phase {
	return a.in.byGroup(func(row, rows int) { a.roundRows(row, a.in.wide.Band(row, rows)) })
}

// roundedLeft is a task's share of the rows that roundRows has made.
func (a *affine) roundedLeft(left share, rows, depth int) operand {
	all := a.rounded.rows.Reshaped(a.out.rows(), left.of.Cols/2)
	return operand{all.Sub(left.row, left.col/2, rows, depth/2), a.rounded.rowScales[left.row:]}
}

// byRoundedWeights is byWeights in int16. Each task rounds its weights anew, which spares keeping
// two more copies of them up to date.
func (a *affine) byRoundedWeights(s *scratch, dst, start block, left share, weights block, ahead [][]float32) {
	own := &a.rounded.threads[s.thread]
	columns := own.columns.Sub(0, 0, weights.Rows/2, dst.Cols)
	a.RoundColumns(columns, weights, own.scales)
	a.multiply(dst, start, a.roundedLeft(left, dst.Rows, weights.Rows), operand{columns, own.scales}, ahead)
}

// roundedMatrix is weights that never change, rounded once as byRoundedWeights would each time.
type roundedMatrix struct {
	matrix        // its operand has a row for each two inputs
	scales panels // a row for each chunk of inputs
}

func newRoundedMatrix(n *network, shape compute.Matrix) *roundedMatrix {
	inputs, outputs := pad(shape.Cols), pad(shape.Rows)
	return &roundedMatrix{
		matrix: matrix{network: n, inputs: inputs, outputs: outputs, operand: n.memory.panels(inputs/2, outputs)},
		scales: n.memory.panels(ceilDiv(inputs, depthChunk), outputs),
	}
}

// chunk is the panel at col, for the chunk of inputs from first on.
func (m *roundedMatrix) chunk(col, first int) operand {
	return operand{m.operand.band(col, first/2, min(depthChunk, m.inputs-first)/2), m.scales.band(col, first/depthChunk, 1).Data}
}

func (m *roundedMatrix) write(_ compute.Part, values block) {
	m.eachSquare(values, func(s *scratch, r region, exact, padded block) {
		first, end := r.input/depthChunk*depthChunk, r.input+r.inputs
		gathered := s.operand.Sub(0, 0, end-first, padded.Rows)
		m.turn(gathered.Band(r.input-first, r.inputs), exact, padded)
		if dst := m.chunk(r.output, first); gathered.Rows == 2*dst.Rows {
			m.RoundColumns(dst.block, gathered, dst.scales)
		}
	})
}

func (a *affine) applyFixed(dst, start block, t tile) {
	for first := 0; first < a.fixed.inputs; first += depthChunk {
		weights := a.fixed.chunk(t.col, first)
		next := a.fixed.operand.span(t.col, first/2+weights.Rows, min(depthChunk, a.fixed.inputs)/2)
		a.multiply(dst, start, a.roundedLeft(share{a.in.operand, t.row, first}, t.rows, 2*weights.Rows), weights, [][]float32{next})
		start = dst
	}
}

// roundColumns lays out the operands of the weights' gradient, with a task for each panel of each.
func (a *affine) roundColumns() phase {
	byPanel := func(of block, task func(thread, col int, panel block)) phase {
		return phase{func() int { return ceilDiv(of.Cols, panelWidth) }, func(thread, i int) {
			col := i * panelWidth
			task(thread, col, of.Sub(0, col, a.out.rows(), min(panelWidth, of.Cols-col)))
		}}
	}
	return together(
		byPanel(a.in.wide, func(thread, col int, panel block) {
			columns := a.rounded.threads[thread].columns.Sub(0, 0, pad(a.depth()), panel.Cols)
			a.RoundColumns(columns, panel, a.rounded.inputScales[col:])
			a.Transpose(a.flippedIn().Band(col, panel.Cols), columns)
		}),
		byPanel(a.out.grad, func(_, col int, panel block) {
			a.RoundColumns(a.gradPanels().band(col, 0, a.depth()), panel, a.rounded.outputScales[col:])
		}),
	)
}
