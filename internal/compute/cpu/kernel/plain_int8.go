package kernel

import "math"

var plainInt8 = Int8{Peaks: peaks, Rotate: rotate, Quantize: quantize, MultiplyQuads: multiplyQuads, Rescale: rescale}

func peaks(src Block, columns []int32) {
	for r := range src.Rows {
		var top uint32
		for c, x := range src.Row(r) {
			top = max(top, math.Float32bits(x)&0x7fff0000|uint32(c))
		}
		columns[r] = int32(top & 0xffff)
	}
}

func rotate(dst, src Block) {
	for r := range dst.Rows {
		row, in := dst.Row(r), src.Row(r)
		for c := range row {
			row[c] = in[c] / 8
		}
		for gap := 1; gap < RotateCols; gap *= 2 {
			for first := 0; first < len(row); first += 2 * gap {
				for c := first; c < first+gap; c++ {
					row[c], row[c+gap] = row[c]+row[c+gap], row[c]-row[c+gap]
				}
			}
		}
	}
}

func quantize(dst, src Block, scales []float32, zero float32) {
	for r := range src.Rows {
		in, out, top := src.Row(r), dst.Data[r*dst.Stride:], float32(0x1p-100) // so that zeros have a scale too
		for _, x := range in {
			top = max(top, x, -x)
		}
		scales[r] = top / Limit
		factor := float64(Limit / top)
		for c := 0; c < len(in); c += 4 {
			var word uint32
			for i, x := range in[c : c+4] {
				word |= uint32(uint8(int32(math.RoundToEven(float64(x)*factor))+int32(zero))) << (8 * i)
			}
			out[c/4] = math.Float32frombits(word)
		}
	}
}

func bytesOf(word float32) (b0, b1, b2, b3 int32) {
	bits := math.Float32bits(word)
	return int32(int8(bits)), int32(int8(bits >> 8)), int32(int8(bits >> 16)), int32(bits) >> 24
}

func multiplyQuads(c, start, a, b, _ Block, _ []float32) {
	for r := range c.Rows {
		out := c.Row(r)
		copy(out, start.Data[r*start.Stride:])
		for k, quad := range a.Data[r*a.Stride:][:b.Rows] {
			x0, x1, x2, x3 := bytesOf(quad)
			for col, weights := range b.Data[k*PanelWidth:][:len(out)] {
				w0, w1, w2, w3 := bytesOf(weights)
				out[col] = math.Float32frombits(math.Float32bits(out[col]) + uint32(x0*w0+x1*w1+x2*w2+x3*w3))
			}
		}
	}
}

// CancelZero sets each row of dst to the pairs of int16 that cancel InputZero out of the sums over one run of b's rows.
func (c Coding) CancelZero(dst, b Block) {
	zero := int32(c.InputZero)
	for run := range dst.Rows {
		words := b.Data[run*RunWords*b.Stride:]
		for col := range dst.Cols {
			var first, second int32
			for k := range RunWords {
				w0, w1, w2, w3 := bytesOf(words[k*b.Stride+col])
				first, second = first+w0+w1, second+w2+w3
			}
			dst.Row(run)[col] = math.Float32frombits(uint32(uint16(-zero*first)) | uint32(-zero*second)<<16)
		}
	}
}

func rescale(c Block, rowScales []float32, colScales, bias Block, peaks []float32, columns []int32, weights Block) {
	for r := range c.Rows {
		row, exact := c.Row(r), weights.Data[int(columns[r])*weights.Stride:]
		for col, sum := range row {
			row[col] = float32(int32(math.Float32bits(sum)))*rowScales[r]*colScales.Data[col] + bias.Data[col] + peaks[r]*exact[col]
		}
	}
}
