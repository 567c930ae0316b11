package cpu

import (
	"math"
	"slices"

	"github.com/toxpipe/toxpipe/internal/compute"
	"github.com/toxpipe/toxpipe/internal/compute/cpu/kernel"
)

const (
	quad    = 4                      // the bytes in a word
	runCols = quad * kernel.RunWords // rows are padded to a multiple of this
)

// quadRows is rows of bytes, each with the scale that turns them back into float32.
type quadRows struct {
	block
	scales []float32
	// A row's largest element may be set aside in peaks, and columns then says where it stood.
	peaks   []float32
	columns []int32
}

func newQuadRows(b block) quadRows {
	return quadRows{block: b, scales: make([]float32, b.Rows), peaks: make([]float32, b.Rows), columns: make([]int32, b.Rows)}
}

// quantize rotates and rounds one row. Unrotated, a few large columns would take nearly all of a
// byte's range. Inputs and weights turn alike, so their products stay the same.
func (d *device) quantize(s *scratch, dst quadRows, row int, values block, zero float32) {
	rotated, whole := s.row.Sub(0, 0, 1, roundUp(values.Cols, runCols)), values.Cols/kernel.RotateCols*kernel.RotateCols
	clear(rotated.Data[values.Cols:rotated.Cols])
	copy(rotated.Data[whole:], values.Data[whole:values.Cols])
	d.Rotate(kernel.Dense(rotated.Data, 1, whole), values)
	d.Quantize(dst.Band(row, 1), rotated, dst.scales[row:], zero)
}

// quantizedMatrix is an affine map's weights in int8, laid out as a matrix's are.
type quantizedMatrix struct {
	*network
	inputs  int // padded
	operand panels
	scales  block  // by output
	offsets block  // by output: the int32 that cancels the inputs' zero out of a sum
	cancel  panels // with Coding.InRuns it does that, with a row for each run, and offsets stay 0
	// exact, unless it is nil, multiplies the largest input of each row in float32.
	exact *matrix
}

func newQuantizedMatrix(n *network, shape compute.Matrix) *quantizedMatrix {
	inputs, outputs := pad(shape.Cols), pad(shape.Rows)
	m := &quantizedMatrix{
		network: n, inputs: inputs, operand: n.memory.panels(pad(inputs/quad), outputs),
		scales: kernel.Repeat(n.memory.words(outputs)), offsets: kernel.Repeat(n.memory.words(outputs)),
	}
	if n.InRuns {
		m.cancel = n.memory.panels(m.operand.rows/kernel.RunWords, outputs)
	}
	return m
}

// newPeakedMatrix is for a Linear, which reads a LayerNorm's output. There, one column can be fifty
// times the others, and would magnify the rounding of its weights as much.
func newPeakedMatrix(n *network, shape compute.Matrix) *quantizedMatrix {
	m := newQuantizedMatrix(n, shape)
	m.exact = newMatrix(n, shape)
	return m
}

func (m *quantizedMatrix) write(part compute.Part, values block) {
	if m.exact != nil {
		m.exact.write(part, values)
	}
	depth := m.operand.rows
	m.pool.run(m.operand.count(), func(thread, panel int) {
		col := panel * panelWidth
		outputs, dst := m.operand.width(col), m.operand.band(col, 0, depth)
		rows := quadRows{block: kernel.Dense(make([]float32, outputs*depth), outputs, depth), scales: m.scales.Data[col:]}
		padded := kernel.Dense(make([]float32, m.inputs), 1, m.inputs)
		for row := range min(outputs, values.Rows-col) {
			copy(padded.Data, values.Row(col+row))
			m.quantize(&m.scratch[thread], rows, row, padded, 0)
		}
		m.Transpose(dst, rows.block)
		m.cancelZero(col, dst)
	})
}

// cancelZero works out what the inputs' zero adds to the sums with a panel of weights.
func (m *quantizedMatrix) cancelZero(col int, weights block) {
	if m.InRuns {
		m.CancelZero(m.cancel.band(col, 0, m.cancel.rows), weights)
		return
	}
	zeros := kernel.Repeat(slices.Repeat([]float32{math.Float32frombits(uint32(m.InputZero) * 0x01010101)}, weights.Rows))
	offsets := m.offsets.Sub(0, col, 1, weights.Cols)
	m.MultiplyQuads(offsets, m.zeros, zeros, weights, block{}, nil)
	for i, sum := range offsets.Row(0) {
		offsets.Data[i] = math.Float32frombits(-math.Float32bits(sum))
	}
}

func (m *quantizedMatrix) read(compute.Part, block) { panic("cpu: int8 weights were read") }

func (a *affine) quantizedInput() quadRows {
	rows := a.quads
	rows.block = rows.Reshaped(a.in.rows(), roundUp(a.quantized.inputs, runCols)/quad)
	return rows
}

// quantizeInput gives each row a scale of its own, so that no text's logits depend on another's.
func (a *affine) quantizeInput() phase {
	return phase{a.in.groups, func(thread, group int) {
		dst := a.quantizedInput()
		for row := group * groupRows; row < min((group+1)*groupRows, dst.Rows); row++ {
			values := a.in.wide.Band(row, 1)
			dst.peaks[row], dst.columns[row] = 0, 0
			if a.quantized.exact == nil {
				a.quantize(&a.scratch[thread], dst, row, values, a.InputZero)
				continue
			}
			a.Peaks(values, dst.columns[row:])
			peak := &values.Data[dst.columns[row]]
			dst.peaks[row], *peak = *peak, 0
			a.quantize(&a.scratch[thread], dst, row, values, a.InputZero)
			*peak = dst.peaks[row] // later ops read the input too
		}
	}}
}

func (a *affine) applyQuantized(dst block, t tile) {
	in, weight := a.quantizedInput(), a.quantized
	start := t.of(weight.offsets)
	weight.operand.eachChunk(t.col, in.Cols, func(k int, weights block, next []float32) {
		var cancel block
		if a.InRuns {
			cancel = weight.cancel.band(t.col, k/kernel.RunWords, weights.Rows/kernel.RunWords)
		}
		a.MultiplyQuads(dst, start, in.Sub(t.row, k, t.rows, weights.Rows), weights, cancel, next)
		start = dst
	})
	exact := a.zeros
	if weight.exact != nil {
		exact = weight.exact.operand.band(t.col, 0, weight.inputs)
	}
	a.Rescale(dst, in.scales[t.row:], t.of(weight.scales), t.of(a.bias.repeated()), in.peaks[t.row:], in.columns[t.row:], exact)
}
