package main

import (
	"math"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/gotypes"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// op is a value in a register or in memory, or a constant.
type op = operand.Op

// vector is a vector register, virtual or physical.
type vector interface {
	reg.Register
	reg.Vec
}

// width is a vector unit. Its methods emit arithmetic, through the target.
type width struct {
	name        string
	lanes       int
	tileVectors int // across a product's tile: as many as the registers allow
	spec        reg.Spec
	vnni        bool // one instruction multiplies integers and adds them to a sum
}

var (
	avx2     = width{name: "AVX2", lanes: 8, tileVectors: 2, spec: reg.S256}
	avx2VNNI = width{name: "AVX2VNNI", lanes: 8, tileVectors: 2, spec: reg.S256, vnni: true}
	avx512   = width{name: "AVX512", lanes: 16, tileVectors: 4, spec: reg.S512, vnni: true}
	neon     = width{name: "NEON", lanes: 4, tileVectors: 4, spec: reg.S128}
)

func (w width) bytes() int { return 4 * w.lanes }

func (w width) vector() vector { return asm.Vec(w.spec) }

// physical is a register by number, for kernels that lay the registers out themselves.
func (w width) physical(n int) vector {
	return reg.Vector.Lookup(reg.Index(n), w.spec).(vector)
}

// binary emits result = a op b. Only b may be in memory.
func (w width) binary(instruction vectorInstruction, a vector, b op) vector {
	result := w.vector()
	target.onVectors(instruction, b, a, result)
	return result
}

func (w width) add(a vector, b op) vector     { return w.binary(addFloats, a, b) }
func (w width) sub(a vector, b op) vector     { return w.binary(subFloats, a, b) }
func (w width) mul(a vector, b op) vector     { return w.binary(mulFloats, a, b) }
func (w width) div(a vector, b op) vector     { return w.binary(divFloats, a, b) }
func (w width) and(a vector, b op) vector     { return w.binary(andBits, a, b) }
func (w width) or(a vector, b op) vector      { return w.binary(orBits, a, b) }
func (w width) xor(a vector, b op) vector     { return w.binary(xorBits, a, b) }
func (w width) addInt(a vector, b op) vector  { return w.binary(addInts, a, b) }
func (w width) mulInt(a vector, b op) vector  { return w.binary(mulInts, a, b) }
func (w width) maxUint(a vector, b op) vector { return w.binary(maxUnsigned, a, b) }

// max is NaN if b is.
func (w width) max(a vector, b op) vector { return w.binary(maxFloats, a, b) }

func (w width) shiftLeft(a vector, n operand.U8) vector   { return w.binary(shiftIntsLeft, a, n) }
func (w width) shiftRight(a vector, n operand.U8) vector  { return w.binary(shiftIntsRight, a, n) }
func (w width) shiftSigned(a vector, n operand.U8) vector { return w.binary(shiftWithSign, a, n) }

func (w width) unary(instruction vectorInstruction, a op) vector {
	result := w.vector()
	target.onVectors(instruction, a, result)
	return result
}

func (w width) sqrt(a op) vector { return w.unary(sqrtFloats, a) }

func (w width) load(a op) vector {
	result := w.vector()
	target.load(a, result)
	return result
}

// scalar broadcasts a 32-bit argument.
func (w width) scalar(c gotypes.Component) vector { return target.broadcast(address(c)) }

func store(v vector, to op) { target.store(v, to) }

// fold is sum = sum op b.
func fold(i vectorInstruction, sum vector, b op) { target.onVectors(i, b, sum, sum) }

// addProduct is sum += a·b, and subProduct is sum -= a·b.
func addProduct(sum, a vector, b op) { target.onVectors(addProducts, b, a, sum) }
func subProduct(sum, a vector, b op) { target.onVectors(subProducts, b, a, sum) }

// polynomial takes its coefficients from the constant term up.
func (w width) polynomial(x vector, coefficients ...float64) vector {
	last := len(coefficients) - 1
	sum := w.number(coefficients[last])
	for i := last - 1; i >= 0; i-- {
		sum = target.horner(sum, x, w.number(coefficients[i]))
	}
	return sum
}

// roundingTerm, added to a small float32, leaves the nearest integer in the low bits.
const roundingTerm = 3 << 22

// exp2 is 2^x to within two units in the last place. It stops falling at 2^-72, so that neither it
// nor its products are denormal.
func (w width) exp2(x vector) vector {
	x = w.max(w.number(-72), x)
	rounder := w.number(roundingTerm)
	whole := w.add(x, rounder)
	taylor := []float64{1}
	for n := range 6 {
		taylor = append(taylor, taylor[n]*math.Ln2/float64(n+1))
	}
	return w.addInt(w.polynomial(w.sub(x, w.sub(whole, rounder)), taylor...), w.shiftLeft(whole, 23))
}

// across combines all of a vector's lanes, and gives the result in each.
func (w width) across(combine func(vector, op) vector, v vector) vector {
	for gap := w.lanes / 2; gap > 0; gap /= 2 {
		v = combine(v, target.swapped(v, gap))
	}
	return v
}

// constant is read-only data.
func constant(name string, words ...uint32) operand.Mem {
	if _, ok := constants[name]; !ok {
		constants[name] = asm.StaticGlobal(name)
		asm.DataAttributes(attr.RODATA | attr.NOPTR)
		for i, word := range words {
			asm.AddDatum(4*i, operand.U32(word))
		}
	}
	return constants[name]
}

func laneNumbers() operand.Mem {
	return constant("lanes", 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15)
}

func (w width) bits(x uint32) vector { return target.splat(x) }

func (w width) number(x float64) vector { return w.bits(math.Float32bits(float32(x))) }
