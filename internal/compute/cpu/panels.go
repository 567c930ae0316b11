package cpu

import "github.com/toxpipe/toxpipe/internal/compute/cpu/kernel"

// panels is a matrix cut into strips of panelWidth columns, each stored row after row. It is the
// layout in which a product reads its right operand.
type panels struct {
	data       []float32
	rows, cols int
}

func (a *arena) panels(rows, cols int) panels {
	return panels{data: a.words(rows * roundUp(cols, panelWidth)), rows: rows, cols: cols}
}

// shaped uses the same memory for a smaller matrix.
func (m panels) shaped(rows, cols int) panels { return panels{data: m.data, rows: rows, cols: cols} }

func (m panels) count() int { return ceilDiv(m.cols, panelWidth) }

// width is the columns in the panel that starts at col.
func (m panels) width(col int) int { return min(panelWidth, m.cols-col) }

// band is some rows of the panel that starts at col.
func (m panels) band(col, row, rows int) block {
	return block{Data: m.data[col*m.rows+row*panelWidth:][:rows*panelWidth], Rows: rows, Cols: m.width(col), Stride: panelWidth}
}

// span is the memory of rows of the panel that starts at col, running on into the next panel.
func (m panels) span(col, row, rows int) []float32 {
	first := min(col*m.rows+row*panelWidth, len(m.data))
	return m.data[first:min(first+rows*panelWidth, len(m.data))]
}

// eachChunk visits the first rows of the panel at col, a chunk at a time, with the memory that comes after each.
func (m panels) eachChunk(col, rows int, visit func(row int, chunk block, next []float32)) {
	for row := 0; row < rows; row += depthChunk {
		chunk := m.band(col, row, min(depthChunk, rows-row))
		visit(row, chunk, m.span(col, row+chunk.Rows, min(depthChunk, rows)))
	}
}

// copyExact copies any number of columns.
func (d *device) copyExact(dst, src block) {
	if dst.Cols%unit == 0 {
		d.Copy(dst, src)
	} else {
		kernel.CopyAny(dst, src)
	}
}

// addExact adds any number of columns of src to dst.
func (d *device) addExact(dst, src block) {
	if dst.Cols%unit == 0 {
		d.Add(dst, dst, src)
	} else {
		kernel.AddAny(dst, dst, src)
	}
}
