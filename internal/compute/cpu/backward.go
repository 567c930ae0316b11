package cpu

import "github.com/toxpipe/toxpipe/internal/compute/cpu/kernel"

// backBuffers hold one op's working data in the backward pass.
type backBuffers struct {
	narrowGrad block  // [rows, outputs], in bfloat16 only
	gradPanels panels // [rows, outputs]
	flippedIn  block  // [inputs, rows]
	// Each group of rows has one row in these, for its share of a vector's gradient.
	biasSums, gainSums, shiftSums block
}

func newBackBuffers(p *pass) *backBuffers {
	depth, groups := pad(ceilDiv(p.limit.Tokens, p.pack)), ceilDiv(p.limit.Tokens, groupRows)
	b := &backBuffers{
		gradPanels: p.memory.panels(depth, p.widest),
		flippedIn:  p.memory.spread(p.widest, depth),
		biasSums:   p.memory.spread(groups, p.widest),
		gainSums:   p.memory.spread(groups, p.widest),
		shiftSums:  p.memory.spread(groups, p.widest),
	}
	if p.pack > 1 {
		b.narrowGrad = p.memory.spread(p.limit.Tokens, p.widest/p.pack)
	}
	return b
}

// backward passes a gradient back through the map, and updates it. For some rows, prepare turns
// the gradient of the op's output, in place, into that of the map's result.
func (a *affine) backward(prepare func(row int, grad block)) []phase {
	// The weights change only in the last phase, when the input's gradient is done with them.
	passBack := a.byTile(a.weight.inputs, a.passBack)
	if a.rounded != nil {
		return []phase{a.prepared(prepare, a.roundRows), together(passBack, a.roundColumns()), a.update()}
	}
	return []phase{a.arrange(prepare), passBack, a.update()}
}

// prepared gives each group of rows of the result's gradient to the bias, and then to use.
func (a *affine) prepared(prepare, use func(row int, grad block)) phase {
	return a.out.byGroup(func(row, rows int) {
		grad := a.out.grad.Band(row, rows)
		prepare(row, grad)
		sum := groupSum(a.back.biasSums, row, grad)
		a.Add(sum, sum, grad)
		use(row, grad)
	})
}

// arrange lays out the operands of the backward products.
func (a *affine) arrange(prepare func(row int, grad block)) phase {
	return together(a.prepared(prepare, a.arrangeGradient), phase{func() int { return ceilDiv(a.out.rows(), flippedRows) }, a.flipInput})
}

// update learns the weights and the bias from what arrange laid out.
func (a *affine) update() phase {
	down := ceilDiv(a.weight.inputs, updateRows)
	learn := phase{func() int { return down * a.weight.operand.count() }, func(thread, i int) {
		input := i % down * updateRows
		a.learn(&a.scratch[thread], region{i / down * panelWidth, input, min(updateRows, a.weight.inputs-input)})
	}}
	return together(learn, a.bias.learn(a.out, a.back.biasSums))
}

// depth is the length, in words, of a sum over the batch's rows.
func (a *affine) depth() int {
	if a.rounded != nil {
		return ceilDiv(a.out.rows(), 2)
	}
	return ceilDiv(a.out.rows(), a.pack)
}

func (a *affine) gradPanels() panels { return a.back.gradPanels.shaped(a.depth(), a.weight.outputs) }

// arrangeGradient puts a group of rows where the two backward products read them.
func (a *affine) arrangeGradient(row int, grad block) {
	operand, arrange := a.grad.Band(row, grad.Rows), a.Copy
	if a.pack > 1 {
		a.Narrow(operand, grad)
		arrange = a.Interleave
	}
	panels := a.gradPanels()
	for col := 0; col < grad.Cols; col += panelWidth {
		dst := panels.band(col, row/a.pack, ceilDiv(grad.Rows, a.pack))
		arrange(dst, operand.Sub(0, col/a.pack, grad.Rows, dst.Cols/a.pack))
	}
}

func (a *affine) flippedIn() block { return a.back.flippedIn.Reshaped(a.weight.inputs, a.depth()) }

// flipInput transposes some rows of the input. It may carry stale rows along, past the depth.
func (a *affine) flipInput(thread, i int) {
	row, flipped := i*flippedRows, a.flippedIn()
	rows := min(flippedRows, a.out.rows()-row)
	words := pad(ceilDiv(rows, a.pack))
	if a.pack == 1 {
		a.Transpose(flipped.Sub(0, row, flipped.Rows, words), a.in.operand.Band(row, words))
		return
	}
	const strip = 4 * panelWidth
	for col := 0; col < flipped.Rows; col += strip {
		pairs := kernel.Dense(a.scratch[thread].spare.Data, words, min(strip, flipped.Rows-col))
		a.Interleave(pairs, a.in.operand.Sub(row, col/2, rows, pairs.Cols/2))
		a.Transpose(flipped.Sub(col, row/2, pairs.Cols, words), pairs)
	}
}

// passBack computes one tile of the input's gradient, grad·W.
func (a *affine) passBack(s *scratch, t tile) {
	const mostPanels = 2 * depthChunk / panelWidth
	dst, w, chunk := t.of(a.in.grad), a.weight, depthChunk*a.pack
	start := a.in.prior(dst)
	for first := 0; first < w.outputs; first += chunk {
		end := min(first+chunk, w.outputs)
		right := s.operand.Sub(0, 0, (end-first)/a.pack, t.cols)
		for output := first; output < end; output += panelWidth {
			w.flip(s, right.Band((output-first)/a.pack, w.operand.width(output)/a.pack), region{output, t.col, t.cols})
		}
		// After its last chunk, a thread most likely goes on to the next inputs.
		next, input := end, t.col
		if end == w.outputs {
			next, input = 0, (t.col+t.cols)%w.inputs
		}
		ahead := make([][]float32, 0, mostPanels)
		for output := next; output < min(next+chunk, w.outputs); output += panelWidth {
			ahead = append(ahead, w.operand.span(output, input/a.pack, panelWidth/a.pack))
		}
		a.byWeights(s, dst, start, share{a.grad, t.row, first / a.pack}, right, ahead)
		start = dst
	}
}

// learn computes one region of the weights' gradient, inᵀ·grad, and spends it while it is in cache.
func (a *affine) learn(s *scratch, r region) {
	footprint := a.weight.footprint(r)
	grad, start, ahead := s.tile.Sub(0, 0, r.inputs, a.weight.operand.width(r.output)), a.zeros, footprint[:]
	if a.hasHeld {
		start = a.weight.held.band(r.output, r.input, r.inputs)
	}
	if a.holds {
		grad, ahead = a.weight.held.band(r.output, r.input, r.inputs), nil
	}
	var left, right operand
	if a.rounded != nil {
		left.scales, right.scales = a.rounded.inputScales[r.input:], a.rounded.outputScales[r.output:]
	}
	chunk := ceilDiv(a.depth(), ceilDiv(a.depth(), bandRows))
	for k := 0; k < a.depth(); k += chunk {
		depth := min(chunk, a.depth()-k)
		left.block, right.block = a.flippedIn().Sub(r.input, k, r.inputs, depth), a.gradPanels().band(r.output, k, depth)
		a.multiply(grad, start, left, right, ahead)
		start, ahead = grad, nil
	}
	if !a.holds {
		a.weight.update(s, r, grad)
	}
}
