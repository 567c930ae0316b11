package cpu

import (
	"slices"

	"github.com/toxpipe/toxpipe/internal/compute"
	"github.com/toxpipe/toxpipe/internal/compute/cpu/kernel"
)

// phase is tasks that may run at the same time. Its functions are made once, when the network is
// built, so that a step allocates nothing.
type phase struct {
	count func() int // called once before each round of tasks, for which it may note things
	task  func(thread, i int)
}

// serial is work too small to share out.
func serial(work func()) phase {
	return phase{func() int { return 1 }, func(int, int) { work() }}
}

// together joins two phases that do not depend on each other.
func together(a, b phase) phase {
	first := 0
	count := func() int {
		first = a.count()
		return first + b.count()
	}
	return phase{count, func(thread, i int) {
		if i < first {
			a.task(thread, i)
		} else {
			b.task(thread, i-first)
		}
	}}
}

// op is a graph's op, with the buffers that it needs in one pass.
type op interface {
	forward() []phase
	backward() []phase
}

// pass is a network's plan for scoring a batch, or for training on one.
type pass struct {
	*network
	limit   compute.Size
	learns  bool
	tape    *compute.Tape
	tensors []*tensor
	phases  []phase

	// Ops run one at a time, so they share these.
	heads          []headScratch // by thread
	back           *backBuffers
	quads          quadRows        // in int8, a layer's input
	roundedBuffers *roundedBuffers // in int16

	batch  compute.Batch
	size   compute.Size
	key    uint32
	logits []float32
	loss   float32
}

func newPass(n *network, limit compute.Size, learns bool) *pass {
	p := &pass{network: n, limit: limit, learns: learns, tape: compute.NewTape(n.graph)}
	p.planTensors()
	p.planHeads()
	if learns {
		p.back = newBackBuffers(p)
	}
	if n.precision == compute.Int8 {
		p.quads = newQuadRows(p.memory.spread(limit.Tokens, p.widest/quad))
	}
	if n.precision == compute.Int16 {
		p.roundedBuffers = newRoundedBuffers(p)
	}
	var ops []op
	for i := range n.graph.Ops {
		ops = append(ops, p.newOp(i))
		p.phases = append(p.phases, ops[i].forward()...)
	}
	if learns {
		for _, op := range slices.Backward(ops) {
			p.phases = append(p.phases, op.backward()...)
		}
	}
	return p
}

func (p *pass) newOp(i int) op {
	in := func(x compute.Tensor) input { return input{p.tensors[x], p.tape.Adds(i, x)} }
	_, result := p.graph.Ops[i].Tensors()
	out := p.tensors[result]
	switch o := p.graph.Ops[i].(type) {
	case *compute.Embed:
		return newEmbed(p, o, out)
	case *compute.Linear:
		return newLinear(newLayer(p, o.Affine, in(o.In), out, newPeakedMatrix), o.Activation)
	case *compute.Attention:
		return newAttention(p, o, in(o.In), out)
	case *compute.Residual:
		return &residual{affine: newLayer(p, o.Affine, in(o.In), out, newQuantizedMatrix), skip: in(o.Skip), drop: o.Drop, norm: newNorm(p, o.Norm, out)}
	case *compute.First:
		return &first{pass: p, in: in(o.In), out: out}
	case *compute.Dropout:
		return &dropout{pass: p, in: in(o.In), out: out, drop: o.Drop}
	case *compute.Window:
		w := &window{pass: p, before: o.Before, after: o.After, out: out}
		for _, x := range o.In {
			w.in = append(w.in, in(x))
		}
		return w
	case *compute.Pool:
		return &maxPool{peaks: newPeaks(p, in(o.In), out), stretches: o.Stretches}
	case *compute.Slide:
		return newSlide(newPeaks(p, in(o.In), out), o)
	case *compute.Recur:
		return newRecur(p, o.Affine, in(o.In), out)
	case *compute.Classify:
		return newClassify(p, o.Affine, in(o.In))
	}
	panic("cpu: the graph has an unknown op")
}

func (p *pass) run(b compute.Batch) {
	p.batch, p.size = b, b.Size()
	for _, phase := range p.phases {
		p.pool.run(phase.count(), phase.task)
	}
	p.batch = compute.Batch{}
}

func (p *pass) drops(d compute.Drop) bool { return p.learns && d.Rate > 0 }

// mask is for a block whose first element has the given counter, and whose rows are stride apart.
func (p *pass) mask(d compute.Drop, counter uint32, stride int) kernel.Mask {
	return kernel.Mask{First: d.SiteKey(p.key) + counter, Stride: uint32(stride), Threshold: d.Threshold(), Scale: d.Scale()}
}
