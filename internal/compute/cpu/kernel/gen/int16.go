package main

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const (
	// roundedLength is just under 2^15, so that the error of a float32 sum cannot take an element past it.
	roundedLength = 32700
	// leastSquare is added to a vector's square, so that zeros have a scale too, and the product of
	// two scales is not denormal.
	leastSquare = 0x1p-80
)

// factorOf is what brings a vector to roundedLength, given its square.
func (w width) factorOf(square vector) vector {
	return w.div(w.number(roundedLength), w.sqrt(w.add(square, w.number(leastSquare))))
}

// square is that of the cursor's row. It keeps a sum for each vector of a unit, so that on AVX2 one
// addition need not wait for the one before.
func (w width) square(c cursor) vector {
	sums := make([]vector, unit/w.lanes)
	for i := range sums {
		sums[i] = w.number(0)
	}
	count(field(c.name, "Cols"), unit, func(col reg.Register) {
		for i, sum := range sums {
			x := w.load(c.at(col).Offset(i * w.bytes()))
			addProduct(sum, x, x)
		}
	})
	for _, sum := range sums[1:] {
		fold(addFloats, sums[0], sum)
	}
	return w.across(w.add, sums[0])
}

func roundRows(w width) {
	src, dst, rounder := newCursor("src"), newCursor("dst"), w.number(roundingTerm)
	eachRow([]cursor{src, dst}, func(row reg.Register) {
		factor := w.factorOf(w.square(src))
		target.storeFirst(w.div(w.number(1), factor), element("scales", row))
		w.eachVector(src, func(col reg.Register) {
			x86{w}.storeLowHalves(target.mulAdd(w.load(src.at(col)), factor, rounder), dst.half(col))
		})
	})
}

// roundColumns goes along the rows, as they lie in memory. Until the end, scales holds each column's
// square, and then its factor.
func roundColumns(w width) {
	scales := sliceCursor("scales")
	eachColumn := func(body func(col reg.Register, scale operand.Mem)) {
		count(field("src", "Cols"), w.lanes, func(col reg.Register) { body(col, scales.at(col)) })
	}
	eachColumn(func(_ reg.Register, scale operand.Mem) { store(w.number(0), scale) })
	eachTwoRows(func(_ cursor, rows []cursor) {
		eachColumn(func(col reg.Register, scale operand.Mem) {
			square := w.load(scale)
			for _, row := range rows {
				x := w.load(row.at(col))
				addProduct(square, x, x)
			}
			store(square, scale)
		})
	})
	eachColumn(func(_ reg.Register, scale operand.Mem) { store(w.factorOf(w.load(scale)), scale) })
	rounder, low := w.number(roundingTerm), w.bits(lowHalf)
	eachTwoRows(func(dst cursor, rows []cursor) {
		eachColumn(func(col reg.Register, scale operand.Mem) {
			factor := w.load(scale)
			rounded := func(row cursor) vector { return target.mulAdd(w.load(row.at(col)), factor, rounder) }
			pair := w.and(rounded(rows[0]), low)
			if len(rows) > 1 {
				pair = w.or(pair, w.shiftLeft(rounded(rows[1]), 16))
			}
			store(pair, dst.at(col))
		})
	})
	eachColumn(func(_ reg.Register, scale operand.Mem) { store(w.div(w.number(1), scale), scale) })
}

// unscale turns a tile's integer sums into start + sum·scales, in their registers.
func (p product) unscale(row, col reg.Register, vectors int) {
	colScales := sliceCursor("colScales").at(col)
	for i := range tileRows {
		rowScale, start := target.broadcast(element("rowScales", rowNumber(row, i))), cursor{row: tileRow("start", row, i)}.at(col)
		for j := range vectors {
			sum := p.physical(i*vectors + j)
			target.onVectors(intsToFloats, sum, sum)
			asm.VFMADD213PS(start.Offset(j*p.bytes()), p.mul(rowScale, colScales.Offset(j*p.bytes())), sum)
		}
	}
}
