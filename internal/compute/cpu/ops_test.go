package cpu

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/toxpipe/toxpipe/internal/compute"
	"github.com/toxpipe/toxpipe/internal/compute/cpu/kernel"
)

// work is the phases of a step that have one name, and what they took.
type work struct {
	name       string
	operations float64 // in products
	took       time.Duration
}

// BenchmarkOps prints a base-size step's time by op, and each product's rate as a share of the peak.
// A product's time includes what is fused with it: the activation, or AdamW.
func BenchmarkOps(b *testing.B) {
	d, batch := open(b, "", 0), base.batch(1, posts)
	n := base.build(b, d, batch).(*network)
	var loss float32
	must(b, n.Train(batch, update(1), &loss)) // gives the ops their rows

	var works []*work
	p, timing := n.training, false
	var (
		current *work
		since   time.Time
	)
	// enter is a phase that charges the time from now on to the work of that name.
	enter := func(name string, operations float64) phase {
		i := slices.IndexFunc(works, func(w *work) bool { return w.name == name })
		if i < 0 {
			i, works = len(works), append(works, &work{name: name})
		}
		works[i].operations += operations
		return serial(func() {
			if timing {
				current.took += time.Since(since)
			}
			current, since = works[i], time.Now()
		})
	}
	var forward, backward []phase
	for i := range n.graph.Ops {
		o := p.newOp(i)
		forward = append(forward, named(o, o.forward(), enter, "forward")...)
		backward = append(named(o, o.backward(), enter, "backward"), backward...)
	}
	p.phases = slices.Concat(forward, backward, []phase{enter("between steps", 0)})
	must(b, n.Train(batch, update(2), &loss)) // faults the new ops' buffers in
	timing, since = true, time.Now()
	for step := 3; b.Loop(); step++ {
		must(b, n.Train(batch, update(step), &loss))
	}

	peak, table := peakRate(n), tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "\n%s, peak %.0f GFLOP/s\tms a step\tof the step\tof the peak\n", d.Profile(), peak/1e9)
	for _, w := range works {
		seconds := w.took.Seconds() / float64(b.N)
		fmt.Fprintf(table, "%s\t%.1f\t%.1f%%\t", w.name, 1000*seconds, 100*w.took.Seconds()/b.Elapsed().Seconds())
		if w.operations > 0 {
			fmt.Fprintf(table, "%.0f%%", 100*w.operations/seconds/peak)
		}
		fmt.Fprintln(table)
	}
	must(b, table.Flush())
}

// named puts before each of an op's phases the one that enter makes of its name.
func named(o op, phases []phase, enter func(name string, operations float64) phase, direction string) (all []phase) {
	var a *affine
	switch o := o.(type) {
	case *linear:
		a = o.affine
	case *residual:
		a = o.affine
	}
	products := map[string][]string{"forward": {"forward"}, "backward": {"", "input's gradient", "weights' gradient"}}[direction]
	if a != nil && a.rounded != nil && direction == "forward" {
		products = []string{"", "forward"} // after the input is rounded
	}
	for i, ph := range phases {
		name, operations := fmt.Sprintf("%T", o)[len("*cpu."):]+", "+direction, 0.0
		switch {
		case a != nil && i < len(products) && products[i] != "":
			name = fmt.Sprintf("%d rows, %d to %d, %s", a.out.rows(), a.weight.inputs, a.weight.outputs, products[i])
			operations = 2 * float64(a.out.rows()*a.weight.inputs*a.weight.outputs)
		case a != nil:
			name = "norms, dropout and layout, " + direction
		}
		all = append(all, enter(name, operations), ph)
	}
	return all
}

// peakRate is the operations a second of the product's kernel on every thread, at its best, with
// operands in the first-level cache.
func peakRate(n *network) float64 {
	const depth, calls = 96, 1000
	threads, best, pack := n.pool.threads(), time.Hour, n.pack
	var scales []float32
	if n.precision == compute.Int16 {
		pack, scales = 2, make([]float32, panelWidth)
	}
	for range 500 {
		start := time.Now()
		n.pool.run(threads, func(thread, _ int) {
			s := &n.scratch[thread]
			c, left := s.tile.Band(0, kernel.TileRows), kernel.Dense(s.spare.Data, kernel.TileRows, depth)
			for range calls {
				n.multiply(c, n.zeros, operand{left, scales}, operand{s.operand.Band(0, depth), scales}, nil)
			}
		})
		best = min(best, time.Since(start))
	}
	return 2 * float64(threads*calls*kernel.TileRows*panelWidth*depth*pack) / best.Seconds()
}
