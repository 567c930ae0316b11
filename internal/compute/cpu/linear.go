package cpu

import (
	"math"

	"github.com/toxpipe/toxpipe/internal/compute"
)

type linear struct {
	*affine
	activation compute.Activation
	slope      block // the activation's derivative, which training keeps
}

func newLinear(a *affine, activation compute.Activation) *linear {
	l := &linear{affine: a, activation: activation}
	if l.keepsSlope() {
		l.slope = a.buffer(a.out.Shape, 1)
	}
	return l
}

func (l *linear) keepsSlope() bool { return l.learns && l.activation != compute.Identity }

func (l *linear) forward() []phase {
	return l.affine.forward(func(s *scratch, t tile) {
		values := s.tile.Sub(0, 0, t.rows, t.cols)
		if l.out.readWide {
			values = t.of(l.out.wide)
		}
		// The product goes where the slope will, since it can wait for memory as it works.
		sums := values
		if l.keepsSlope() {
			sums = t.of(l.slope)
		}
		l.apply(s, sums, t)
		if l.activation == compute.GELU && !l.learns && !l.out.readWide {
			l.NarrowGELU(l.out.narrow(t.row, t.col, sums), sums)
			return
		}
		l.activate(values, sums)
		l.out.publish(t.row, t.col, values)
	})
}

// activate sets values from sums. In training, it also replaces sums with the slopes.
func (l *linear) activate(values, sums block) {
	switch {
	case l.activation == compute.Identity:
	case l.activation == compute.GELU && l.learns:
		l.GELUSlope(values, sums, sums)
	case l.activation == compute.GELU:
		l.GELU(values, sums)
	default:
		for r := range values.Rows {
			y, x := values.Row(r), sums.Row(r)
			for c := range x {
				value, slope := headActivation(l.activation, x[c])
				x[c] = slope
				y[c] = value // in scoring, y is x
			}
		}
	}
}

// headActivation is Tanh or ReLU. They see only a row for each text, so they have no kernels.
func headActivation(activation compute.Activation, x float32) (value, slope float32) {
	switch {
	case activation == compute.Tanh:
		y := math.Tanh(float64(x))
		return float32(y), float32(1 - y*y)
	case x <= 0:
		return 0, 0
	}
	return x, 1
}

func (l *linear) backward() []phase {
	return l.affine.backward(func(row int, grad block) {
		if l.keepsSlope() {
			l.Times(grad, grad, l.slope.Band(row, grad.Rows))
		}
	})
}
