package main

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// This file has what int8 needs on AVX2 without VNNI, where sums have 16 bits for the length of a run.

// longestShare is the greatest Euclidean length, in limits, of the 16 bytes that go into one such sum.
// Rounding adds at most 2, and (1.4·127 + 2)² is under 2^15.
const longestShare = 1.4

func (w width) sumsInRuns() bool { return w == avx2 }

// headroom is by how much the cursor's row, whose largest magnitude is top, must stay under the limit.
// A sum takes the first two bytes of each of a run's words, or the last two. Each such two must also
// add up to the limit at most, or VPMADDUBSW could saturate.
func (w width) headroom(c cursor, top vector) vector {
	longest, widest, magnitude := w.number(0), w.number(1), w.bits(^uint32(signBit))
	shrink := w.div(w.number(1), top) // so that no square underflows or overflows
	count(field(c.name, "Cols"), 4*runWords, func(col reg.Register) {
		square := w.number(0)
		for i := range 4 * runWords / w.lanes {
			x := w.mul(shrink, c.at(col).Offset(i*w.bytes()))
			addProduct(square, x, x)
			fold(maxUnsigned, widest, w.and(w.add(x, target.swapped(x, 1)), magnitude))
		}
		for _, gap := range []int{1, 4} {
			fold(addFloats, square, target.swapped(square, gap))
		}
		fold(maxUnsigned, longest, square)
	})
	return w.across(w.maxUint, w.maxUint(widest, w.mul(w.sqrt(longest), w.number(1/longestShare))))
}

// runs goes along the whole depth. Within a run the tile's registers hold pairs of 16-bit sums, and
// its 32-bit sums wait on the stack.
func (p product) runs(a [tileRows]cursor, b, k, col reg.Register, vectors int) {
	sums, waiting := tileRows*vectors, asm.GP64()
	target.point(asm.AllocLocal((sums+1)*p.bytes()).Offset(p.bytes()), waiting)
	asm.ANDQ(operand.I8(-p.bytes()), waiting)
	eachSum := func(do func(i int, sum vector, waits operand.Mem)) {
		for i := range sums {
			do(i, p.physical(i), operand.Mem{Base: waiting, Disp: i * p.bytes()})
		}
	}
	eachSum(func(_ int, sum vector, waits operand.Mem) { store(sum, waits) })

	cancel := newCursor("cancel")
	target.point(cancel.at(col), cancel.row)
	repeat(k, field("b", "Rows"), runWords, func() {
		eachSum(func(i int, sum vector, _ operand.Mem) {
			if i < vectors {
				target.load(operand.Mem{Base: cancel.row, Disp: i * p.bytes()}, sum)
			} else {
				target.load(p.physical(i%vectors), sum)
			}
		})
		target.onIntegers(increase, operand.U32(4*panelWidth), cancel.row)
		p.steps(a, b, k, vectors, runWords)
		ones := p.physical(sums)
		asm.VBROADCASTSS(constant("ones", 1<<16|1), ones)
		eachSum(func(_ int, sum vector, waits operand.Mem) {
			asm.VPMADDWD(ones, sum, sum)
			fold(addInts, sum, waits)
			store(sum, waits)
		})
	})
}
