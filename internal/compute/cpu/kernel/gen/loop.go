package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/gotypes"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// These repeat package kernel's constants. Importing it would need the files that are generated here.
const (
	unit       = 16
	panelWidth = 64
	tileRows   = 6
	rotateCols = 64
	runWords   = 8
	byteLimit  = 127
)

func address(c gotypes.Component) operand.Mem {
	basic, err := c.Resolve()
	if err != nil {
		panic(err)
	}
	return basic.Addr
}

// field is where a field of a struct argument lies.
func field(argument, name string) operand.Mem { return address(asm.Param(argument).Field(name)) }

// data is where a block argument's pointer lies.
func data(argument string) operand.Mem { return address(asm.Param(argument).Field("Data").Base()) }

// integer copies a 64-bit value to a new register.
func integer(from op) reg.GPVirtual {
	r := asm.GP64()
	target.onIntegers(move, from, r)
	return r
}

var labels int

func newLabel(name string) operand.LabelRef {
	labels++
	return operand.LabelRef(fmt.Sprintf("%s%d", name, labels))
}

// repeat runs body, then adds step to i, for as long as i < end.
func repeat(i reg.Register, end op, step int, body func()) {
	top, done := newLabel("loop"), newLabel("done")
	target.jumpIf(i, notLess, end, done)
	asm.Label(string(top))
	body()
	target.onIntegers(increase, operand.U32(step), i)
	target.jumpIf(i, less, end, top)
	asm.Label(string(done))
}

// count runs body with i = 0, step, and so on below end.
func count(end op, step int, body func(i reg.Register)) {
	i := integer(operand.U32(0))
	repeat(i, end, step, func() { body(i) })
}

// cursor points to one row of a block argument.
type cursor struct {
	name string
	row  reg.Register
}

func newCursor(argument string) cursor { return cursor{name: argument, row: integer(data(argument))} }

// sliceCursor points to the start of a slice argument.
func sliceCursor(argument string) cursor {
	return cursor{row: integer(address(asm.Param(argument).Base()))}
}

// at is the word in a column.
func (c cursor) at(col reg.Register) operand.Mem {
	return operand.Mem{Base: c.row, Index: col, Scale: 4}
}

// below is a new cursor on the next row.
func (c cursor) below() cursor {
	next := cursor{name: c.name, row: integer(c.row)}
	next.advance(1)
	return next
}

func (c cursor) advance(rows int) {
	step := integer(field(c.name, "Stride"))
	if rows > 1 {
		target.onIntegers(multiplyBy, operand.U32(rows), step)
	}
	target.point(c.at(step), c.row)
}

// eachRow runs body for each row of the first cursor's block, and moves all the cursors along.
func eachRow(cursors []cursor, body func(row reg.Register)) {
	count(field(cursors[0].name, "Rows"), 1, func(row reg.Register) {
		body(row)
		for _, c := range cursors {
			c.advance(1)
		}
	})
}

// eachTwoRows runs body for each two rows of the argument src, then for an odd last one, with the
// next row of dst each time.
func eachTwoRows(body func(dst cursor, rows []cursor)) {
	dst, src := newCursor("dst"), newCursor("src")
	row, last := integer(operand.U32(0)), integer(field("src", "Rows"))
	target.onIntegers(decrease, operand.U8(1), last)
	repeat(row, last, 2, func() {
		body(dst, []cursor{src, src.below()})
		src.advance(2)
		dst.advance(1)
	})
	repeat(row, field("src", "Rows"), 1, func() { body(dst, []cursor{src}) })
}

// eachVector runs body at the first column of each vector in a row of the cursor's block.
func (w width) eachVector(c cursor, body func(col reg.Register)) {
	count(field(c.name, "Cols"), w.lanes, body)
}

// elementwise runs body on each vector of the named blocks. The first gives the shape.
func (w width) elementwise(body func(at ...operand.Mem), arguments ...string) {
	var cursors []cursor
	for _, name := range arguments {
		cursors = append(cursors, newCursor(name))
	}
	eachRow(cursors, func(reg.Register) {
		w.eachVector(cursors[0], func(col reg.Register) {
			var at []operand.Mem
			for _, c := range cursors {
				at = append(at, c.at(col))
			}
			body(at...)
		})
	})
}
