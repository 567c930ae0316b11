package main

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const (
	unroll        = 4 // steps along the depth in one turn of the inner loop
	prefetchEvery = 2 // steps
	cacheLine     = 64
)

// packing is the numbers along the depth that a word of a product's operands holds.
type packing int

const (
	singles packing = iota // one float32
	pairs                  // two bfloat16
	shorts                 // two int16
	quads                  // four bytes
)

func multiply(w width)      { product{width: w, packing: singles}.emit() }
func multiplyPairs(w width) { product{width: w, packing: pairs}.emit() }
func multiplyInt16(w width) { product{width: w, packing: shorts}.emit() }
func multiplyQuads(w width) { product{width: w, packing: quads}.emit() }

// product emits c = start + a·b. It sums a tile of c in registers: each step along the depth
// multiplies a row of b by one word from each of the tile's rows of a.
type product struct {
	width
	packing packing

	ahead     reg.Register // the next address to prefetch
	aheadStep operand.Mem
}

func (p product) emit() {
	p.planPrefetch()
	done := newLabel("done")
	// There is a loop for each width of tile, so that a narrow panel wastes no work.
	for vectors := p.tileVectors; vectors*p.lanes >= unit; vectors-- {
		narrower := newLabel("narrower")
		target.jumpIf(field("c", "Cols"), less, operand.U32(vectors*p.lanes), narrower)
		count(field("c", "Rows"), tileRows, func(row reg.Register) {
			count(field("c", "Cols"), vectors*p.lanes, func(col reg.Register) { p.tile(row, col, vectors) })
		})
		target.jump(done)
		asm.Label(string(narrower))
	}
	asm.Label(string(done))
}

// planPrefetch spreads the prefetching of ahead evenly over the whole product.
func (p *product) planPrefetch() {
	tileWords := tileRows * p.tileVectors * p.lanes
	work := integer(field("c", "Rows"))
	target.onIntegers(multiplyBy, field("c", "Cols"), work)
	target.onIntegers(multiplyBy, field("b", "Rows"), work)
	length := integer(address(asm.Param("ahead").Len()))
	even := target.divideUp(length, 4*tileWords*prefetchEvery, work)
	step := integer(operand.U32(cacheLine))
	target.moveIf(even, less, step, even, step)
	p.aheadStep = asm.AllocLocal(8)
	target.onIntegers(move, step, p.aheadStep)

	// Prefetching a nil pointer would walk the page tables every time.
	p.ahead = integer(address(asm.Param("ahead").Base()))
	target.moveIf(length, equal, operand.U32(0), data("b"), p.ahead)
}

// rowNumber is row+i. Rows past the end of c repeat its last row.
func rowNumber(row reg.Register, i int) reg.Register {
	index, last := asm.GP64(), integer(field("c", "Rows"))
	target.point(operand.Mem{Base: row, Disp: i}, index)
	target.onIntegers(decrease, operand.U8(1), last)
	target.moveIf(index, greater, last, last, index)
	return index
}

// tileRow points to one of a tile's rows in a block.
func tileRow(argument string, row reg.Register, i int) reg.Register {
	index := rowNumber(row, i)
	target.onIntegers(multiplyBy, field(argument, "Stride"), index)
	pointer := integer(data(argument))
	target.point(operand.Mem{Base: pointer, Index: index, Scale: 4}, pointer)
	return pointer
}

func (p product) tile(row, col reg.Register, vectors int) {
	eachSum := func(argument string, transfer func(sum vector, at operand.Mem)) {
		for i := range tileRows {
			first := cursor{row: tileRow(argument, row, i)}.at(col)
			for j := range vectors {
				transfer(p.physical(i*vectors+j), first.Offset(j*p.bytes()))
			}
		}
	}
	eachSum("start", func(sum vector, at operand.Mem) {
		if p.packing == shorts {
			target.prefetch(at)
			target.load(p.bits(0), sum)
		} else {
			target.load(at, sum)
		}
	})

	var a [tileRows]cursor
	for i := range a {
		a[i].row = tileRow("a", row, i)
	}
	b := newCursor("b")
	target.point(b.at(col), b.row)
	k := integer(operand.U32(0))
	if p.packing == quads && p.sumsInRuns() {
		p.runs(a, b.row, k, col, vectors)
	} else {
		end := integer(field("b", "Rows"))
		target.onIntegers(decrease, operand.U8(unroll-1), end)
		repeat(k, end, unroll, func() { p.steps(a, b.row, k, vectors, unroll) })
		repeat(k, field("b", "Rows"), 1, func() { p.steps(a, b.row, k, vectors, 1) })
	}

	if p.packing == shorts {
		p.unscale(row, col, vectors)
	}
	eachSum("c", func(sum vector, at operand.Mem) { store(sum, at) })
}

// step is one step along the depth. The tile's sums are in the first registers, row after row.
type step struct {
	packing        packing
	vectors        int              // across the tile
	number, inTurn int              // which step this is, of how many in a turn of the loop
	a              [tileRows]cursor // a back end either moves these along, or reads them from column k
	k              reg.Register     // the depth at which the turn began
	b              operand.Mem      // the step's row
}

// steps goes n steps along the depth.
func (p product) steps(a [tileRows]cursor, b, k reg.Register, vectors, n int) {
	for i := range n {
		target.accumulate(step{packing: p.packing, vectors: vectors, number: i, inTurn: n, a: a, k: k, b: operand.Mem{Base: b, Disp: 4 * i * panelWidth}})
		if (i+1)%prefetchEvery == 0 {
			target.prefetch(operand.Mem{Base: p.ahead})
			target.onIntegers(increase, p.aheadStep, p.ahead)
		}
	}
	target.onIntegers(increase, operand.U32(4*n*panelWidth), b)
}
