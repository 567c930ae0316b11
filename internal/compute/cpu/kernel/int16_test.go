package kernel

import (
	"math"
	"testing"
)

// product16 is 1 + x·w by the int16 kernels.
func product16(set *Set, x, w Block) Block {
	a, b, c := newBlock(x.Rows, x.Cols/2), newBlock(w.Rows/2, PanelWidth), newBlock(x.Rows, w.Cols)
	rowScales, colScales, ones := make([]float32, x.Rows), make([]float32, w.Cols), newBlock(1, w.Cols)
	for i := range ones.Data {
		ones.Data[i] = 1
	}
	set.RoundRows(a, x, rowScales)
	set.RoundColumns(b, w, colScales)
	set.MultiplyInt16(c, Repeat(ones.Data), a, b, nil, rowScales, colScales)
	return c
}

func eachInt16Set(t *testing.T, test func(t *testing.T, set *Set)) {
	for _, set := range Available() {
		if set.HasInt16() {
			t.Run(set.Name, func(t *testing.T) { test(t, set) })
		}
	}
}

// The columns of w are the rows of x, so the diagonal has the largest sums that there can be.
func TestInt16NeverOverflows(t *testing.T) {
	const depth = 4096
	x, w := randomBlock(Unit, depth), newBlock(depth, Unit)
	for k := range depth {
		x.Row(0)[k], x.Row(1)[k], x.Row(2)[k], x.Row(3)[k] = 3, -3, 0, 0
		x.Row(4)[k] *= 1e12
		x.Row(5)[k] *= 1e-9
	}
	x.Row(3)[7], x.Row(6)[8] = -5, 500
	lengths := make([]float64, x.Rows)
	for r := range x.Rows {
		for k, value := range x.Row(r) {
			w.Row(k)[r], lengths[r] = value, math.Hypot(lengths[r], float64(value))
		}
	}
	eachInt16Set(t, func(t *testing.T, set *Set) {
		for i, got := range product16(set, x, w).Data {
			r, j, want := i/Unit, i%Unit, 1.0
			for k := range depth {
				want += float64(x.Row(r)[k]) * float64(x.Row(j)[k])
			}
			// Rounding moves a vector by at most √depth/2 in 2^15, and by far less unless its elements are equal.
			allowed := 1e-4
			if r < 2 || j < 2 {
				allowed = 2e-3
			}
			if !(math.Abs(float64(got)-want) <= allowed*lengths[r]*lengths[j]+1e-6) {
				t.Errorf("element (%d, %d) is %v, want %v", r, j, got, want)
			}
		}
	})
}

func TestInt16HidesNoNaNOrInfinity(t *testing.T) {
	x, w := randomBlock(3, 2*Unit), randomBlock(2*Unit, Unit)
	x.Row(1)[5], w.Row(9)[2] = float32(math.NaN()), float32(math.Inf(1))
	eachInt16Set(t, func(t *testing.T, set *Set) {
		for i, got := range product16(set, x, w).Data {
			if finite := math.Abs(float64(got)) <= math.MaxFloat32; finite == (i/Unit == 1 || i%Unit == 2) {
				t.Errorf("element (%d, %d) is %v", i/Unit, i%Unit, got)
			}
		}
	})
}

func TestRoundColumnsStopsAtAnOddRow(t *testing.T) {
	w := newBlock(4, Unit)
	w.Row(0)[0], w.Row(2)[0], w.Row(3)[0] = 3, -4, 1e6
	eachInt16Set(t, func(t *testing.T, set *Set) {
		pairs, scales := newBlock(2, Unit), make([]float32, Unit)
		set.RoundColumns(pairs, w.Band(0, 3), scales)
		for r, want := range []float32{3, -4} {
			word := math.Float32bits(pairs.Row(r)[0])
			if got := float32(int16(word)) * scales[0]; word>>16 != 0 || math.Abs(float64(got-want)) > 1e-4 {
				t.Errorf("word %d is %#x, which stands for %v, want %v and 0", r, word, got, want)
			}
		}
	})
}
