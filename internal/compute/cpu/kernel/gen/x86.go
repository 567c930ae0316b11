package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// x86 is the back end for AVX2 and AVX-512.
type x86 struct{ width }

func (x86) function(body func()) {
	body()
	asm.VZEROUPPER()
	asm.RET()
}

func (x86) finish(file *ir.File) error {
	for _, function := range file.Functions() {
		if strings.HasPrefix(function.Name, "avx2") && slices.ContainsFunc(function.Instructions(), needsAVX512) {
			return fmt.Errorf("%s needs more than AVX2 has", function.Name)
		}
	}
	return nil
}

// needsAVX512 spots what tests on a newer processor would miss: an instruction or one of the
// vector registers from 16 up that came with AVX-512.
func needsAVX512(i *ir.Instruction) bool {
	return slices.ContainsFunc(i.ISA, func(isa string) bool { return strings.HasPrefix(isa, "AVX512") }) ||
		slices.ContainsFunc(i.Registers(), func(r reg.Register) bool { return r.Kind() == reg.KindVector && r.ID().Index() >= 16 })
}

func (x86) onIntegers(i integerInstruction, from, to op) { i.amd64(asm, from, to) }
func (x86) point(at operand.Mem, pointer reg.Register)   { asm.LEAQ(at, pointer) }
func (x86) jump(to operand.LabelRef)                     { asm.JMP(to) }
func (x86) prefetch(at operand.Mem)                      { asm.PREFETCHT1(at) }

func decreaseAMD64(c *build.Context, from, to op) {
	if from == operand.U8(1) {
		c.DECQ(to)
	} else {
		c.SUBQ(from, to)
	}
}

func multiplyAMD64(c *build.Context, from, to op) {
	if operand.IsIMM32(from) {
		c.IMUL3Q(from, to, to)
	} else {
		c.IMULQ(from, to)
	}
}

func (x86) divideUp(a reg.Register, factor int, b reg.Register) reg.Register {
	asm.IMUL3Q(operand.U32(factor), a, reg.RAX)
	asm.LEAQ(operand.Mem{Base: reg.RAX, Index: b, Scale: 1, Disp: -1}, reg.RAX)
	asm.XORL(reg.EDX, reg.EDX)
	asm.DIVQ(b)
	return reg.RAX
}

func (x86) jumpIf(a op, c condition, b op, to operand.LabelRef) {
	asm.CMPQ(a, b)
	map[condition]func(op){less: asm.JL, equal: asm.JE, greater: asm.JG, notLess: asm.JGE}[c](to)
}

func (x86) moveIf(a op, c condition, b, from op, to reg.Register) {
	asm.CMPQ(a, b)
	map[condition]func(op, op){less: asm.CMOVQLT, equal: asm.CMOVQEQ, greater: asm.CMOVQGT, notLess: asm.CMOVQGE}[c](from, to)
}

func (x86) onVectors(i vectorInstruction, operands ...op) { i.amd64(asm, operands...) }
func (x86) load(from op, to vector)                       { asm.VMOVUPS(from, to) }
func (x86) store(v vector, to op)                         { asm.VMOVUPS(v, to) }
func (x86) storeFirst(v vector, to operand.Mem)           { asm.VMOVSS(v.AsX(), to) }

// result emits an instruction whose destination is a new vector.
func (x x86) result(instruction func(...op), sources ...op) vector {
	result := x.vector()
	instruction(append(sources, result)...)
	return result
}

func (x x86) insert(from operand.Mem, part int, to vector) {
	switch {
	case part == 0:
		asm.VMOVUPS(from, to.AsX())
	case x.width == avx512:
		asm.VINSERTF32X4(operand.U8(part), from, to, to)
	default:
		asm.VINSERTF128(operand.U8(part), from, to, to)
	}
}

func (x x86) broadcast(from operand.Mem) vector { return x.result(asm.VBROADCASTSS, from) }

// splat broadcasts a word. Loading a whole vector would be slower: the linker aligns data to only
// 32 bytes, so the load could straddle two cache lines.
func (x x86) splat(word uint32) vector {
	return x.broadcast(constant(fmt.Sprintf("x%08x", word), word))
}

func (x x86) storeLowBytes(v vector, to operand.Mem) {
	if x.width == avx512 {
		asm.VPMOVDB(v, to)
		return
	}
	halves := x.result(asm.VPSHUFB, x.splat(0x0c080400), v)
	asm.VMOVQ(x.result(asm.VPUNPCKLDQ, x.swapped(halves, 4), halves).AsX(), to)
}

// storeLowHalves stores the low 16 bits of each lane.
func (x x86) storeLowHalves(v vector, to operand.Mem) {
	if x.width == avx512 {
		asm.VPMOVDW(v, to)
		return
	}
	low := x.and(v, x.splat(lowHalf))
	asm.VMOVUPS(x.result(asm.VPACKUSDW, x.swapped(low, 4), low).AsX(), to)
}

func (x86) mulAdd(a, b, c vector) vector {
	asm.VFMADD213PS(c, b, a)
	return a
}

func (x x86) horner(a, b, c vector) vector { return x.mulAdd(a, b, c) }

func (x x86) swapped(v vector, gap int) vector {
	order := operand.U8(0b01_00_11_10) // of four things, swaps the halves
	if gap == 1 || gap == 4 {
		order = 0b10_11_00_01 // swaps neighbours
	}
	switch {
	case gap < 4:
		return x.result(asm.VPERMILPS, order, v)
	case x.width == avx512:
		return x.result(asm.VSHUFF32X4, order, v, v)
	}
	other := x.vector()
	asm.VPERM2F128(operand.U8(1), v, v, other)
	return other
}

func (x x86) keepFrom(v, key, threshold vector) vector {
	result := x.vector()
	if x.width == avx512 {
		const atLeast = 5
		mask := asm.K()
		asm.VPCMPUD(operand.U8(atLeast), threshold, key, mask)
		asm.VMOVUPS_Z(v, mask, result)
		return result
	}
	asm.VPCMPEQD(x.maxUint(key, threshold), key, result)
	return x.and(result, v)
}

func (x86) withoutDenormals(body func()) {
	const flushToZero, denormalsAreZero = 1 << 15, 1 << 6
	saved, changed, mode := asm.AllocLocal(4), asm.AllocLocal(4), asm.GP32()
	asm.VSTMXCSR(saved)
	asm.MOVL(saved, mode)
	asm.ORL(operand.U32(flushToZero|denormalsAreZero), mode)
	asm.MOVL(mode, changed)
	asm.VLDMXCSR(changed)
	body()
	asm.VLDMXCSR(saved)
}

// accumulate loads a row of b, and multiplies it by one broadcast word from each of the tile's rows
// of a. After the sums, the registers hold b's row, then two for a's words.
func (x x86) accumulate(s step) {
	firstB := tileRows * s.vectors
	for j := range s.vectors {
		asm.VMOVUPS(s.b.Offset(j*x.bytes()), x.physical(firstB+j))
	}
	for i, a := range s.a {
		word, spare := firstB+s.vectors+i%2, firstB+s.vectors+1-i%2
		asm.VBROADCASTSS(a.at(s.k).Offset(4*s.number), x.physical(word))
		if multiplyAdd := x.fused(s.packing); multiplyAdd != nil {
			for j := range s.vectors {
				multiplyAdd(i*s.vectors+j, word, firstB+j)
			}
			continue
		}
		// Both products come before their additions, which is faster. The second takes the word's place.
		products, multiply, add := []vector{x.physical(spare), x.physical(word)}, asm.VPMADDWD, asm.VPADDD
		if s.packing == quads {
			multiply, add = asm.VPMADDUBSW, asm.VPADDW // see product.runs
		}
		for j, product := range products {
			multiply(x.physical(firstB+j), x.physical(word), product)
		}
		for j, product := range products {
			add(product, x.physical(i*s.vectors+j), x.physical(i*s.vectors+j))
		}
	}
}

// fused gives a function that emits sum += a·b on registers by number, or nil if no one instruction does that.
func (x x86) fused(p packing) func(sum, a, b int) {
	const vdpbf16ps = 0x52
	switch {
	case p == singles:
		return func(sum, a, b int) { asm.VFMADD231PS(x.physical(b), x.physical(a), x.physical(sum)) }
	case p == pairs:
		return func(sum, a, b int) { encodeBF16(vdpbf16ps, sum, a, b) }
	case x.width == avx512:
		instruction := map[packing]func(...op){shorts: asm.VPDPWSSD, quads: asm.VPDPBUSD}[p]
		return func(sum, a, b int) { instruction(x.physical(b), x.physical(a), x.physical(sum)) }
	case x.vnni:
		opcode := map[packing]byte{shorts: 0x52, quads: 0x50}[p] // the same two instructions
		return func(sum, a, b int) { encodeVNNI(opcode, sum, a, b) }
	}
	return nil
}

// encodeBF16 emits an AVX-512 BF16 instruction, which Go's assembler lacks: EVEX.512.F3.0F38.W0,
// on the registers with the given numbers. An instruction with one source takes 0 for a.
func encodeBF16(opcode byte, dst, a, b int) {
	not := func(n, bit int) int { return ^n >> bit & 1 }
	p0 := not(dst, 3)<<7 | not(b, 4)<<6 | not(b, 3)<<5 | not(dst, 4)<<4 | 0b10
	p1 := (^a&15)<<3 | 0b110
	p2 := 0b10<<5 | not(a, 4)<<3
	raw("LONG", operand.U32(0x62|p0<<8|p1<<16|p2<<24))
	raw("WORD", operand.U16(int(opcode)|(0xc0|dst&7<<3|b&7)<<8))
}

// encodeVNNI emits an AVX-VNNI instruction, which Go's assembler has only in its AVX-512 form:
// VEX.256.66.0F38.W0, on the registers with the given numbers.
func encodeVNNI(opcode byte, dst, a, b int) {
	p0 := (^dst>>3&1)<<7 | 1<<6 | (^b>>3&1)<<5 | 0b10
	p1 := (^a&15)<<3 | 0b101
	raw("LONG", operand.U32(0xc4|p0<<8|p1<<16|int(opcode)<<24))
	raw("BYTE", operand.U8(0xc0|dst&7<<3|b&7))
}

func raw(opcode string, operands ...op) {
	asm.Instruction(&ir.Instruction{Opcode: opcode, Operands: operands})
}
