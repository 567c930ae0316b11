package cpu

import (
	"math"

	"github.com/toxpipe/toxpipe/internal/compute/cpu/kernel"
)

// How products are cut up to fit the second-level cache. Only in int16 do these affect results: there
// each chunk along the depth is scaled and added by itself.
const (
	bandRows    = 576 // the most rows of a product's result in one task
	depthChunk  = 384 // the rows of a right operand that are in use at once
	updateRows  = 96  // the rows of a weight gradient in one task
	flippedRows = 32  // the rows of an input that one task transposes
)

// tile is one task's part of a product's result.
type tile struct{ row, col, rows, cols int }

func (t tile) of(b block) block { return b.Sub(t.row, t.col, t.rows, t.cols) }

// byTile is a phase that covers a result with the batch's rows and the given columns. Neighbouring
// tasks share their band of the left operand.
func (a *affine) byTile(cols int, task func(s *scratch, t tile)) phase {
	across, height := ceilDiv(cols, panelWidth), 0
	count := func() int {
		height = bandHeight(a.out.rows(), across, a.pool.threads())
		return across * ceilDiv(a.out.rows(), height)
	}
	return phase{count, func(thread, i int) {
		row, col := i/across*height, i%across*panelWidth
		task(&a.scratch[thread], tile{row, col, min(height, a.out.rows()-row), min(panelWidth, cols-col)})
	}}
}

// bandHeight is the height of tile with which the busiest thread finishes soonest.
func bandHeight(rows, across, threads int) (best int) {
	const setup = 24 // fetching a panel takes about as long as multiplying this many rows by it
	fewest, soonest := ceilDiv(rows, bandRows), math.MaxInt
	for bands := fewest; bands < fewest+threads; bands++ {
		height := roundUp(ceilDiv(rows, bands), kernel.TileRows)
		if end := ceilDiv(across*bands, threads) * (height + setup); end < soonest {
			best, soonest = height, end
		}
	}
	return best
}

// operand is one side of a product. In int16 it has a scale for each row on the left, and for each column on the right.
type operand struct {
	block
	scales []float32
}

// multiply sets c = start + left·right, and spreads the fetching of each of ahead over a share of
// the rows, so that memory works while the arithmetic does.
func (d *device) multiply(c, start block, left, right operand, ahead [][]float32) {
	band := func(row, rows int, span []float32) {
		if left.scales != nil {
			d.MultiplyInt16(c.Band(row, rows), start.Band(row, rows), left.Band(row, rows), right.block, span, left.scales[row:], right.scales)
		} else {
			d.product(c.Band(row, rows), start.Band(row, rows), left.Band(row, rows), right.block, span)
		}
	}
	total := 0
	for _, span := range ahead {
		total += len(span)
	}
	if total == 0 {
		band(0, c.Rows, nil)
		return
	}
	row, fetched := 0, 0
	for _, span := range ahead {
		fetched += len(span)
		if rows := min(roundUp(c.Rows*fetched/total, kernel.TileRows), c.Rows) - row; rows > 0 {
			band(row, rows, span)
			row += rows
		}
	}
}
