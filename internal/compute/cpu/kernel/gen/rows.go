package main

import (
	"math"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// total sums, over the cursor's row, what body adds to its second argument.
func (w width) total(c cursor, body func(col reg.Register, sum vector)) vector {
	sum := w.number(0)
	w.eachVector(c, func(col reg.Register) { body(col, sum) })
	return w.across(w.add, sum)
}

// element is one row's element of a slice argument.
func element(argument string, row reg.Register) operand.Mem {
	return cursor{row: integer(address(asm.Param(argument).Base()))}.at(row)
}

func normalize(w width) {
	dst, z, gain, bias, live := newCursor("dst"), newCursor("z"), newCursor("gain"), newCursor("bias"), newCursor("live")
	share, epsilon := w.scalar(asm.Param("share")), w.scalar(asm.Param("epsilon"))
	eachRow([]cursor{dst, z}, func(row reg.Register) {
		mean := w.mul(w.total(dst, func(col reg.Register, sum vector) { fold(addFloats, sum, z.at(col)) }), share)
		centred := func(col reg.Register) vector {
			x := w.load(z.at(col))
			subProduct(x, mean, live.at(col))
			return x
		}
		squares := w.total(dst, func(col reg.Register, sum vector) {
			x := centred(col)
			addProduct(sum, x, x)
		})
		inverse := w.div(w.number(1), w.sqrt(w.add(w.mul(squares, share), epsilon)))
		target.storeFirst(inverse, element("inverse", row))
		w.eachVector(dst, func(col reg.Register) {
			x, y := w.mul(centred(col), inverse), w.load(bias.at(col))
			addProduct(y, x, gain.at(col))
			store(x, z.at(col))
			store(y, dst.at(col))
		})
	})
}

func normalizeBack(w width) {
	grad, z, gain, live := newCursor("grad"), newCursor("z"), newCursor("gain"), newCursor("live")
	dGain, dBias, share := newCursor("dGain"), newCursor("dBias"), w.scalar(asm.Param("share"))
	eachRow([]cursor{grad, z}, func(row reg.Register) {
		products := w.number(0)
		mean := w.mul(w.total(grad, func(col reg.Register, sum vector) {
			d, x, gains := w.load(grad.at(col)), w.load(z.at(col)), w.load(dGain.at(col))
			addProduct(gains, d, x)
			store(gains, dGain.at(col))
			store(w.add(d, dBias.at(col)), dBias.at(col))
			d = w.mul(d, gain.at(col))
			store(d, grad.at(col))
			fold(addFloats, sum, d)
			addProduct(products, d, x)
		}), share)
		along, inverse := w.mul(w.across(w.add, products), share), target.broadcast(element("inverse", row))
		w.eachVector(grad, func(col reg.Register) {
			d := w.load(grad.at(col))
			subProduct(d, mean, live.at(col))
			subProduct(d, along, z.at(col))
			store(w.mul(d, inverse), grad.at(col))
		})
	})
}

func softmax(w width) {
	p, scale := newCursor("p"), w.mul(w.scalar(asm.Param("scale")), w.number(math.Log2E))
	eachRow([]cursor{p}, func(reg.Register) {
		tops := w.number(math.Inf(-1))
		w.eachVector(p, func(col reg.Register) { fold(maxFloats, tops, p.at(col)) })
		top := w.across(w.max, tops)
		inverse := w.div(w.number(1), w.total(p, func(col reg.Register, sum vector) {
			e := w.exp2(w.mul(w.sub(w.load(p.at(col)), top), scale))
			store(e, p.at(col))
			fold(addFloats, sum, e)
		}))
		w.eachVector(p, func(col reg.Register) { store(w.mul(inverse, p.at(col)), p.at(col)) })
	})
}

func softmaxBack(w width) {
	grad, p, kept, scale := newCursor("grad"), newCursor("p"), newCursor("kept"), w.scalar(asm.Param("scale"))
	eachRow([]cursor{grad, p, kept}, func(reg.Register) {
		expected := w.total(grad, func(col reg.Register, sum vector) { addProduct(sum, w.load(grad.at(col)), kept.at(col)) })
		w.eachVector(grad, func(col reg.Register) {
			d := w.mul(w.load(grad.at(col)), kept.at(col))
			subProduct(d, expected, p.at(col))
			store(w.mul(d, scale), grad.at(col))
		})
	})
}
