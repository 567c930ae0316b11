package cpu

import "github.com/toxpipe/toxpipe/internal/compute"

// groupRows is the rows in one task of a row-by-row op. Sums over rows are made group by group, so
// it is part of the results.
const groupRows = 16

// tensor is an activation's buffers, all row-major.
type tensor struct {
	compute.Shape
	pass     *pass
	wide     block // the value in float32
	operand  block // the value as products read it; in float32, the same memory as wide
	grad     block
	narrowed bool // a product reads it in bfloat16
	readWide bool // some op reads it in float32
}

// input is a tensor as one op reads it.
type input struct {
	*tensor
	adds bool // see compute.Tape.Adds
}

// planTensors gives a tensor buffers of its own only where the backward pass reads its value. The
// rest share the tape's slots, which stay in cache, and which the gradients take over afterward.
func (p *pass) planTensors() {
	multiplied, kept := make([]bool, len(p.graph.Tensors)), make([]bool, len(p.graph.Tensors))
	for _, shape := range p.graph.Tensors {
		p.tensors = append(p.tensors, &tensor{Shape: shape, pass: p, readWide: p.pack == 1})
	}
	for _, op := range p.graph.Ops {
		in, _ := op.Tensors()
		switch op.(type) {
		case *compute.Linear, *compute.Residual:
			multiplied[in[0]], in = true, in[1:]
		case *compute.Attention, *compute.Slide, *compute.Classify:
			kept[in[0]] = true
		}
		for _, x := range in {
			p.tensors[x].readWide = true
		}
	}
	wide, narrow := make([]block, len(p.tape.Slots)), make([]block, len(p.tape.Slots))
	for slot, shape := range p.tape.Slots {
		wide[slot] = p.buffer(shape, 1)
		if p.pack > 1 && !p.learns {
			narrow[slot] = p.buffer(shape, p.pack)
		}
	}
	for x, t := range p.tensors {
		slot := p.tape.Slot[x]
		t.wide, t.grad, t.narrowed = wide[slot], wide[slot], multiplied[x] && p.pack > 1
		if p.learns && (kept[x] || multiplied[x] && !t.narrowed) {
			t.wide = p.buffer(t.Shape, 1)
		}
		switch {
		case !t.narrowed:
			t.operand = t.wide
		case p.learns:
			t.operand = p.buffer(t.Shape, p.pack)
		default:
			t.operand = narrow[slot]
		}
	}
}

// buffer holds the largest batch of a shape, with pack numbers in a word.
func (p *pass) buffer(shape compute.Shape, pack int) block {
	return p.memory.spread(p.limit.Rows(shape.Extent), pad(shape.Cols)/pack)
}

// rows is the tensor's rows in the current batch.
func (t *tensor) rows() int { return t.pass.size.Rows(t.Extent) }

func (t *tensor) groups() int { return ceilDiv(t.rows(), groupRows) }

// byGroup is a phase with a task for each group of the tensor's rows.
func (t *tensor) byGroup(task func(row, rows int)) phase {
	return phase{t.groups, func(_, group int) {
		row := group * groupRows
		task(row, min(groupRows, t.rows()-row))
	}}
}

// text gives the rows that belong to a text.
func (t *tensor) text(i int) (row, rows int) {
	if t.Extent == compute.PerText {
		return i, 1
	}
	starts := t.pass.batch.Starts
	return int(starts[i]), int(starts[i+1] - starts[i])
}

// byText is a phase with a task for each text.
func (p *pass) byText(task func(text int)) phase {
	return phase{func() int { return p.size.Texts }, func(_, text int) { task(text) }}
}

// publish brings the operand up to date with values, which belong at (row, col).
func (t *tensor) publish(row, col int, values block) {
	if t.narrowed {
		t.pass.Narrow(t.narrow(row, col, values), values)
	}
}

// narrow is the part of a narrowed operand for values that belong at (row, col).
func (t *tensor) narrow(row, col int, values block) block {
	return t.operand.Sub(row, col/2, values.Rows, values.Cols/2)
}

// applyDropout drops from values, which are the tensor's rows from row on, or their gradient.
func (t *tensor) applyDropout(d compute.Drop, row int, values block) {
	if p := t.pass; p.drops(d) {
		p.Dropout(values, values, p.mask(d, uint32(row*t.Cols), t.Cols))
	}
}

// prior is what this op's share of a part of the gradient must be added to.
func (in input) prior(grad block) block {
	if in.adds {
		return grad
	}
	return in.pass.zeros
}

// textGradient is a text's rows of the gradient, ready for this op to add its share bit by bit.
func (in input) textGradient(text int) block {
	grad := in.grad.Band(in.text(text))
	if !in.adds {
		grad.Clear()
	}
	return grad
}

// receive takes this op's share of the gradient of the rows from row on.
func (in input) receive(row int, share block) {
	grad := in.grad.Band(row, share.Rows)
	in.pass.Add(grad, in.prior(grad), share)
}
