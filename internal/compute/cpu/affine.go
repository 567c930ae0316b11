package cpu

import "github.com/toxpipe/toxpipe/internal/compute"

// affine is out = in·Wᵀ + bias. Its products are cut into tasks of one panel of the result's
// columns by one band of its rows, and each task sums over the whole depth.
type affine struct {
	*pass
	in     input
	out    *tensor
	weight *matrix
	bias   *dense
	// grad is the gradient of the map's result, as the product for the input's gradient reads it.
	grad block

	rounded   *roundedBuffers  // in int16
	fixed     *roundedMatrix   // in int16, in place of weight if that is only multiplied by
	quantized *quantizedMatrix // in int8, in place of weight
}

// newLayer is the affine of a Linear or a Residual, which int8 quantizes with the given function.
func newLayer(p *pass, a compute.Affine, in input, out *tensor, quantized func(*network, compute.Matrix) *quantizedMatrix) *affine {
	if p.precision == compute.Int8 {
		return &affine{pass: p, in: in, out: out, quantized: paramOf(p.network, a.Weight, quantized), bias: paramOf(p.network, a.Bias, newDense)}
	}
	if p.precision == compute.Int16 && !p.needsExactWeights() {
		return &affine{pass: p, in: in, out: out, rounded: p.roundedBuffers, fixed: paramOf(p.network, a.Weight, newRoundedMatrix), bias: paramOf(p.network, a.Bias, newDense)}
	}
	f := newAffine(p, a, in, out)
	if p.precision == compute.Int16 {
		f.rounded = p.roundedBuffers
	}
	return f
}

func newAffine(p *pass, a compute.Affine, in input, out *tensor) *affine {
	f := &affine{
		pass: p, in: in, out: out, grad: out.grad,
		weight: paramOf(p.network, a.Weight, newMatrix), bias: paramOf(p.network, a.Bias, newDense),
	}
	if p.learns && p.pack > 1 {
		f.grad = p.back.narrowGrad.Reshaped(out.grad.Rows, out.grad.Cols/p.pack)
	}
	return f
}

// forward runs a task, which calls apply, for each tile of the map's result.
func (a *affine) forward(task func(s *scratch, t tile)) []phase {
	products := a.byTile(a.out.wide.Cols, task)
	switch {
	case a.quantized != nil:
		return []phase{a.quantizeInput(), products}
	case a.rounded != nil:
		return []phase{a.roundInput(), products}
	}
	return []phase{products}
}

// apply computes one tile of the map's result into dst.
func (a *affine) apply(s *scratch, dst block, t tile) {
	if a.quantized != nil {
		a.applyQuantized(dst, t)
		return
	}
	start := t.of(a.bias.repeated())
	if a.fixed != nil {
		a.applyFixed(dst, start, t)
		return
	}
	a.weight.operand.eachChunk(t.col, a.in.operand.Cols, func(k int, weights block, next []float32) {
		a.byWeights(s, dst, start, share{a.in.operand, t.row, k}, weights, [][]float32{next})
		start = dst
	})
}

// share is where a task's part of a left operand starts.
type share struct {
	of       block
	row, col int
}

// byWeights sets dst = start + left·weights, and fetches ahead meanwhile.
func (a *affine) byWeights(s *scratch, dst, start block, left share, weights block, ahead [][]float32) {
	if a.rounded != nil {
		a.byRoundedWeights(s, dst, start, left, weights, ahead)
		return
	}
	a.multiply(dst, start, operand{block: left.of.Sub(left.row, left.col, dst.Rows, weights.Rows)}, operand{block: weights}, ahead)
}
