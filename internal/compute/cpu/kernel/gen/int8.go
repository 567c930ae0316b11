package main

import (
	"fmt"
	"math"
	"slices"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// peaks puts each column's number below its magnitude, so that one maximum finds both.
func peaks(w width) {
	src, magnitude, step := newCursor("src"), w.bits(highHalf&^signBit), w.bits(uint32(w.lanes))
	eachRow([]cursor{src}, func(row reg.Register) {
		tops, columns := w.bits(0), w.load(laneNumbers())
		w.eachVector(src, func(col reg.Register) {
			fold(maxUnsigned, tops, w.or(w.and(magnitude, src.at(col)), columns))
			fold(addInts, columns, step)
		})
		target.storeFirst(w.and(w.across(w.maxUint, tops), w.bits(lowHalf)), element("columns", row))
	})
}

// signs is -1 in the lanes whose number has the bit gap, and 1 in the others.
func (w width) signs(gap int) vector {
	words := slices.Repeat([]uint32{math.Float32bits(1)}, avx512.lanes)
	for lane := range words {
		if lane&gap != 0 {
			words[lane] |= signBit
		}
	}
	return w.load(constant(fmt.Sprint("signs", gap), words...))
}

// rotate is the fast Walsh-Hadamard transform: first within each vector, then between vectors.
func rotate(w width) {
	signs, eighth := map[int]vector{}, w.number(1.0/8)
	for gap := 1; gap < w.lanes; gap *= 2 {
		signs[gap] = w.signs(gap)
	}
	dst, src := newCursor("dst"), newCursor("src")
	eachRow([]cursor{dst, src}, func(reg.Register) {
		count(field("dst", "Cols"), rotateCols, func(col reg.Register) {
			run := make([]vector, rotateCols/w.lanes)
			for i := range run {
				run[i] = w.mul(eighth, src.at(col).Offset(i*w.bytes()))
				for gap := 1; gap < w.lanes; gap *= 2 {
					other := target.swapped(run[i], gap)
					addProduct(other, run[i], signs[gap])
					run[i] = other
				}
			}
			for gap := 1; gap < len(run); gap *= 2 {
				for i := range run {
					if i&gap == 0 {
						run[i], run[i+gap] = w.add(run[i], run[i+gap]), w.sub(run[i], run[i+gap])
					}
				}
			}
			for i, v := range run {
				store(v, dst.at(col).Offset(i*w.bytes()))
			}
		})
	})
}

func quantize(w width) {
	limit, rounder := w.number(byteLimit), w.add(w.scalar(asm.Param("zero")), w.number(roundingTerm))
	magnitude := w.bits(^uint32(signBit))
	src, dst := newCursor("src"), newCursor("dst")
	eachRow([]cursor{src, dst}, func(row reg.Register) {
		tops := w.number(0x1p-100) // so that zeros have a scale too
		w.eachVector(src, func(col reg.Register) { fold(maxUnsigned, tops, w.and(magnitude, src.at(col))) })
		top := w.across(w.maxUint, tops) // as integers, magnitudes keep their order, and NaN is above them all
		if w.sumsInRuns() {
			top = w.mul(top, w.headroom(src, top))
		}
		factor := w.div(limit, top)
		target.storeFirst(w.div(top, limit), element("scales", row))
		w.eachVector(src, func(col reg.Register) {
			x := target.mulAdd(w.load(src.at(col)), factor, rounder)
			target.storeLowBytes(x, operand.Mem{Base: dst.row, Index: col, Scale: 1})
		})
	})
}

func rescale(w width) {
	c, colScales, bias := newCursor("c"), newCursor("colScales"), newCursor("bias")
	eachRow([]cursor{c}, func(row reg.Register) {
		rowScale, peak := target.broadcast(element("rowScales", row)), target.broadcast(element("peaks", row))
		weights, offset := newCursor("weights"), asm.GP64()
		target.onIntegers(moveWord, element("columns", row), offset)
		target.onIntegers(multiplyBy, field("weights", "Stride"), offset)
		target.point(weights.at(offset), weights.row)
		w.eachVector(c, func(col reg.Register) {
			y := w.load(bias.at(col))
			addProduct(y, w.mul(w.unary(intsToFloats, c.at(col)), rowScale), colScales.at(col))
			addProduct(y, peak, weights.at(col))
			store(y, c.at(col))
		})
	})
}
