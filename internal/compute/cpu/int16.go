package cpu

// roundedBuffers hold a layer's operands in int16. Weights and tensors stay in float32, as each of
// a layer's three products scales its operands along another depth; see kernel.Int16.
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

// byRoundedWeights is byWeights in int16. Each task rounds its weights anew, which spares keeping
// two more copies of them up to date.
func (a *affine) byRoundedWeights(s *scratch, dst, start block, left share, weights block, ahead [][]float32) {
	own := &a.rounded.threads[s.thread]
	rows := a.rounded.rows.Reshaped(a.out.rows(), left.of.Cols/2).Sub(left.row, left.col/2, dst.Rows, weights.Rows/2)
	columns := own.columns.Sub(0, 0, rows.Cols, dst.Cols)
	a.RoundColumns(columns, weights, own.scales)
	a.multiply(dst, start, operand{rows, a.rounded.rowScales[left.row:]}, operand{columns, own.scales}, ahead)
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
