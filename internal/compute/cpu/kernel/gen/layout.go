package main

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

func copyBlock(w width) {
	w.elementwise(func(at ...operand.Mem) { store(w.load(at[1]), at[0]) }, "dst", "src")
}

// transpose takes four columns of as many rows as a vector has lanes. Loading rows i, i+4, … into
// the 128-bit parts of vector i leaves only a 4×4 transpose within each part.
func transpose(w width) {
	strides := func(argument string) (one, three reg.Register) {
		one, three = integer(field(argument, "Stride")), asm.GP64()
		target.onIntegers(shiftUp, operand.U8(2), one)
		target.point(operand.Mem{Base: one, Index: one, Scale: 2}, three)
		return one, three
	}
	fourRows := func(base, one, three reg.Register) [4]operand.Mem {
		return [4]operand.Mem{{Base: base}, {Base: base, Index: one, Scale: 1}, {Base: base, Index: one, Scale: 2}, {Base: base, Index: three, Scale: 1}}
	}
	srcOne, srcThree := strides("src")
	dstOne, dstThree := strides("dst")
	src := newCursor("src")
	count(field("src", "Rows"), w.lanes, func(row reg.Register) {
		dst := newCursor("dst")
		target.point(dst.at(row), dst.row)
		count(field("src", "Cols"), 4, func(col reg.Register) {
			v := [4]vector{w.vector(), w.vector(), w.vector(), w.vector()}
			from := asm.GP64()
			target.point(src.at(col), from)
			for part := range w.lanes / 4 {
				for i, at := range fourRows(from, srcOne, srcThree) {
					target.insert(at, part, v[i])
				}
				target.point(operand.Mem{Base: from, Index: srcOne, Scale: 4}, from)
			}
			to := fourRows(dst.row, dstOne, dstThree)
			for half, unpack := range []vectorInstruction{zipLow, zipHigh} {
				upper, lower := w.binary(unpack, v[0], v[1]), w.binary(unpack, v[2], v[3])
				store(w.binary(zipLowPairs, upper, lower), to[2*half])
				store(w.binary(zipHighPairs, upper, lower), to[2*half+1])
			}
			target.point(operand.Mem{Base: dst.row, Index: dstOne, Scale: 4}, dst.row)
		})
		src.advance(w.lanes)
	})
}

// half is the bfloat16 in a column of the cursor's row.
func (c cursor) half(col reg.Register) operand.Mem {
	return operand.Mem{Base: c.row, Index: col, Scale: 2}
}

func narrow(w width) { w.narrowing(func(x vector) vector { return x }) }

func narrowGELU(w width) {
	w.narrowing(func(x vector) vector {
		y, _ := w.gelu(x)
		return y
	})
}

// narrowing stores a function of src in dst, as bfloat16.
func (w width) narrowing(f func(vector) vector) {
	const vcvtneps2bf16 = 0x72
	src, dst := newCursor("src"), newCursor("dst")
	eachRow([]cursor{src, dst}, func(reg.Register) {
		w.eachVector(src, func(col reg.Register) {
			asm.VMOVUPS(f(w.load(src.at(col))), reg.Z0)
			encodeBF16(vcvtneps2bf16, 0, 0, 0)
			asm.VMOVUPS(reg.Y0, dst.half(col))
		})
	})
}

func interleave(w width) {
	eachTwoRows(func(dst cursor, rows []cursor) {
		w.eachVector(dst, func(col reg.Register) {
			pair := w.unary(widenHalves, rows[0].half(col))
			if len(rows) > 1 {
				pair = w.or(pair, w.shiftLeft(w.unary(widenHalves, rows[1].half(col)), 16))
			}
			store(pair, dst.at(col))
		})
	})
}

const highHalf, lowHalf = 0xffff0000, 0x0000ffff

// split rounds to the nearest, so a float32 is its high half plus its low half read as signed.
func (w width) split(rows [2]vector, high, low op) {
	round := func(v vector) vector { return w.addInt(v, w.bits(0x8000)) }
	store(w.or(w.shiftRight(round(rows[0]), 16), w.and(round(rows[1]), w.bits(highHalf))), high)
	store(w.or(w.and(rows[0], w.bits(lowHalf)), w.shiftLeft(rows[1], 16)), low)
}

func (w width) join(highAt, lowAt op) [2]vector {
	high, low := w.load(highAt), w.load(lowAt)
	return [2]vector{
		w.addInt(w.shiftLeft(high, 16), w.shiftSigned(w.shiftLeft(low, 16), 16)),
		w.addInt(w.and(high, w.bits(highHalf)), w.shiftSigned(low, 16)),
	}
}

// eachPair runs body on each vector of the arguments high and low, with the two rows that it stands
// for in each of the other blocks.
func (w width) eachPair(body func(high, low op, rows [2][]op), others ...string) {
	high, low := newCursor("high"), newCursor("low")
	var even []cursor
	for _, name := range others {
		even = append(even, newCursor(name))
	}
	eachRow([]cursor{high, low}, func(reg.Register) {
		var odd []cursor
		for _, c := range even {
			odd = append(odd, c.below())
		}
		w.eachVector(high, func(col reg.Register) {
			var rows [2][]op
			for i := range others {
				rows[0], rows[1] = append(rows[0], even[i].at(col)), append(rows[1], odd[i].at(col))
			}
			body(high.at(col), low.at(col), rows)
		})
		for _, c := range even {
			c.advance(2)
		}
	})
}

func split(w width) {
	w.eachPair(func(high, low op, rows [2][]op) {
		w.split([2]vector{w.load(rows[0][0]), w.load(rows[1][0])}, high, low)
	}, "w")
}

func join(w width) {
	w.eachPair(func(high, low op, rows [2][]op) {
		for i, weights := range w.join(high, low) {
			store(weights, rows[i][0])
		}
	}, "w")
}
