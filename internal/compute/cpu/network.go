package cpu

import (
	"cmp"
	"errors"
	"slices"

	"github.com/toxpipe/toxpipe/internal/compute"
	"github.com/toxpipe/toxpipe/internal/compute/cpu/kernel"
)

// param is a parameter in the layout that its op wants. Values are its part in row-major order.
type param interface {
	write(part compute.Part, values block)
	read(part compute.Part, values block)
}

type network struct {
	*device
	graph   *compute.Graph
	limits  compute.Limits
	classes int
	widest  int // the padded columns of the widest tensor

	memory, sparseMemory arena
	params               []param
	scratch              []scratch // by thread
	zeros                block     // stands for any rows
	scoring, training    *pass
	closed               error // nil until Close

	steps   int                   // finished by this network; a batch that is held is not one
	updates [][maxLag]kernel.Adam // by depth; step i's is at i%maxLag
	holds   bool                  // the batch under way adds to the held gradients, and updates nothing
	hasHeld bool                  // the batch before it did
}

// scratch is one thread's working memory, small enough to stay in its cache.
type scratch struct {
	thread  int
	tile    block // a product's result, before it is stored
	operand block // a product's right operand, when it has to be rearranged
	spare   block
	row     block // as wide as any tensor
}

func (d *device) Build(g *compute.Graph, limits compute.Limits) (compute.Network, error) {
	if d.precision == compute.Int8 && limits.Train != (compute.Size{}) {
		return nil, compute.ErrInt8Training
	}
	n := &network{device: d, graph: g, limits: limits, classes: g.Classes(), params: make([]param, len(g.Params)), sparseMemory: arena{sparse: true}}
	for _, shape := range g.Tensors {
		n.widest = max(n.widest, pad(shape.Cols))
	}
	deepest := slices.MaxFunc(g.Params, func(a, b compute.Matrix) int { return a.Depth - b.Depth })
	n.updates = make([][maxLag]kernel.Adam, deepest.Depth+1)
	n.zeros = kernel.Repeat(n.memory.words(max(n.widest, compute.MaxTextTokens)))
	for thread := range d.pool.threads() {
		n.scratch = append(n.scratch, scratch{
			thread:  thread,
			tile:    n.memory.dense(bandRows, panelWidth),
			operand: n.memory.dense(depthChunk, panelWidth),
			spare:   n.memory.dense(updateRows, panelWidth),
			row:     n.memory.dense(1, roundUp(n.widest, runCols)),
		})
	}
	n.scoring = newPass(n, limits.Score, false)
	if n.trains() {
		n.training = newPass(n, limits.Train, true)
	}
	if err := errors.Join(n.memory.err, n.sparseMemory.err); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

func (n *network) trains() bool { return n.limits.Train != compute.Size{} }

func (n *network) needsExactWeights() bool { return n.trains() || !n.limits.WriteOnly }

// adam is the update of the step under way, for the parameters of one depth.
func (n *network) adam(depth int) kernel.Adam { return n.updates[depth][n.steps%maxLag] }

// paramOf makes a parameter's storage when the first pass asks for it.
func paramOf[P param](n *network, p compute.Param, build func(*network, compute.Matrix) P) P {
	if n.params[p] == nil {
		n.params[p] = build(n, n.graph.Params[p])
	}
	return n.params[p].(P)
}

var errClosed = errors.New("the network is closed")

func (n *network) transfer(p compute.Param, part compute.Part, values []float32, move func(param, compute.Part, block)) error {
	matrix := n.graph.Params[p]
	if err := cmp.Or(n.closed, n.limits.AdmitPart(matrix, part, values)); err != nil {
		return err
	}
	move(n.params[p], part, kernel.Dense(values, matrix.Rows, matrix.Cols))
	return nil
}

func (n *network) Write(p compute.Param, part compute.Part, values []float32) error {
	return n.transfer(p, part, values, param.write)
}

func (n *network) Home(p compute.Param) []float32 {
	if t, ok := n.params[p].(*table); ok && n.closed == nil && t.weights().Cols == n.graph.Params[p].Cols {
		return t.weights().Data
	}
	return nil
}

func (n *network) Read(p compute.Param, part compute.Part, values []float32) error {
	if n.precision == compute.Int8 || n.limits.WriteOnly {
		return errors.New("the network does not keep the weights that it was given")
	}
	return n.transfer(p, part, values, param.read)
}

func (n *network) Score(b compute.Batch, logits []float32) error {
	if err := cmp.Or(n.closed, n.limits.AdmitScore(n.graph, b, logits)); err != nil {
		return err
	}
	n.scoring.run(b)
	copy(logits, n.scoring.logits[:n.graph.Rows(b.Size())*n.classes])
	return nil
}

func (n *network) Train(b compute.Batch, u compute.Update, loss *float32) error {
	if err := cmp.Or(n.closed, n.limits.AdmitTrain(n.graph, b, u)); err != nil {
		return err
	}
	for depth := range n.updates {
		n.updates[depth][n.steps%maxLag] = kernel.Adam(u.At(depth).AdamW())
	}
	n.hasHeld, n.holds, n.training.key = n.holds, u.Hold, u.Key
	n.training.run(b)
	if !u.Hold {
		n.steps++
	}
	*loss = n.training.loss
	return nil
}

func (n *network) Wait() error { return nil }

func (n *network) Close() error {
	n.closed = errClosed
	return errors.Join(n.memory.release(), n.sparseMemory.release())
}
