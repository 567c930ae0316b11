package kernel

import (
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"
)

func randomBlock(rows, cols int) Block {
	b, random := newBlock(rows, cols), rand.New(rand.NewPCG(uint64(rows), uint64(cols)))
	for i := range b.Data {
		b.Data[i] = float32(random.NormFloat64())
	}
	return b
}

func byteAt(b Block, row, col int) uint8 {
	return uint8(math.Float32bits(b.Row(row)[col/4]) >> (col % 4 * 8))
}

func TestPeaks(t *testing.T) {
	x, want := randomBlock(3, 3*Unit), []int32{0, 29, 47}
	for r, value := range []float32{20, -20, float32(math.NaN())} {
		x.Row(r)[want[r]] = value
	}
	eachSet(t, func(t *testing.T, set *Set) {
		got := make([]int32, x.Rows)
		if set.Peaks(x, got); !slices.Equal(got, want) {
			t.Errorf("the peaks are in the columns %v, want %v", got, want)
		}
	})
}

func TestRotateIsSylvestersMatrix(t *testing.T) {
	x := randomBlock(2, 2*RotateCols)
	eachSet(t, func(t *testing.T, set *Set) {
		y := newBlock(x.Rows, x.Cols)
		set.Rotate(y, x)
		for i, got := range y.Data {
			want := 0.0
			for j, x := range x.Data[i-i%RotateCols:][:RotateCols] {
				want += float64(x) / 8 * math.Pow(-1, float64(bits.OnesCount(uint(i&j))))
			}
			if !(math.Abs(float64(got)-want) < 1e-6) {
				t.Fatalf("element %d is %v, want %v", i, got, want)
			}
		}
	})
}

func TestQuantize(t *testing.T) {
	x := newBlock(3, 2*Unit) // the second row stays zero
	x.Data[0], x.Data[5], x.Data[6], x.Data[13], x.Data[31] = 1.2, 254, -254, -5, 7
	x.Row(2)[9] = float32(math.NaN())
	want := map[int]int{0: 1, 5: 127, 6: -127, 13: -2, 31: 4}
	eachSet(t, func(t *testing.T, set *Set) {
		for _, zero := range []int{0, 128} {
			quads, scales := newBlock(x.Rows, x.Cols/4), make([]float32, x.Rows)
			set.Quantize(quads, x, scales, float32(zero))
			for col := range x.Cols {
				if first, second := byteAt(quads, 0, col), byteAt(quads, 1, col); first != uint8(want[col]+zero) || second != uint8(zero) {
					t.Errorf("with zero at %d, column %d has the bytes %d and %d", zero, col, first, second)
				}
			}
			if scales[0] != 2 || !(scales[1] < 1e-30) || !math.IsNaN(float64(scales[2])) {
				t.Errorf("the scales are %v", scales)
			}
		}
	})
}

// checkQuads multiplies the rows of x by those of w in int8, and wants the exact sums of the bytes' products.
func checkQuads(t *testing.T, set *Set, x, w Block) {
	const first = 1000
	depth := x.Cols / 4
	a, weights, b, c := newBlock(x.Rows, depth), newBlock(w.Rows, depth), newBlock(depth, PanelWidth), newBlock(x.Rows, w.Rows)
	set.Quantize(a, x, make([]float32, x.Rows), set.InputZero)
	set.Quantize(weights, w, make([]float32, w.Rows), 0)
	set.Transpose(b, weights)
	cancel := newBlock(depth/RunWords, PanelWidth)
	set.CancelZero(cancel, b)
	for i := range c.Data {
		c.Data[i] = math.Float32frombits(first)
	}
	set.MultiplyQuads(c, c, a, b.Sub(0, 0, depth, c.Cols), cancel, nil)
	for i, got := range c.Data {
		want := first
		for k := range x.Cols {
			input := int(int8(byteAt(a, i/c.Cols, k) - uint8(set.InputZero)))
			if !set.InRuns {
				input += int(set.InputZero)
			}
			want += input * int(int8(byteAt(weights, i%c.Cols, k)))
		}
		if got := int32(math.Float32bits(got)); int(got) != want {
			t.Fatalf("element %d is %d, want %d", i, got, want)
		}
	}
}

// A sum is largest where a row meets itself or its opposite. Here those have from one element at the
// limit, where an instruction could saturate, to all of them, where a run's sum could overflow.
func TestMultiplyQuadsIsExact(t *testing.T) {
	const rows, cols, depth = 49, 48, 8 * Unit
	x, w := randomBlock(rows, depth), newBlock(cols, depth)
	for r := range rows - 1 {
		for k, value := range x.Row(r) {
			x.Row(r)[k] = []float32{1, -1, float32(math.Copysign(1, float64(value)))}[r%3]
			if k%(4*RunWords) > r {
				x.Row(r)[k] = 0
			}
			w.Row(r)[k] = x.Row(r)[k]
		}
	}
	eachSet(t, func(t *testing.T, set *Set) {
		for _, magnitude := range []float32{1, 1e-25, 1e25} {
			scaled := newBlock(rows, depth)
			for i, value := range x.Data {
				scaled.Data[i] = value * magnitude
			}
			checkQuads(t, set, scaled, w)
		}
		checkQuads(t, set, randomBlock(7, depth), randomBlock(Unit, depth))
	})
}
