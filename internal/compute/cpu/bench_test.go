package cpu

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/toxpipe/toxpipe/internal/compute"
)

// encoder is a model's shape. Widths are of the whole layer.
type encoder struct {
	layers, heads, width, inner, vocabulary int
	held                                    int // batches before each update
	onlyScores                              bool
}

var (
	base   = encoder{layers: 12, heads: 12, width: 768, inner: 3072, vocabulary: 50265}
	miniLM = encoder{layers: 6, heads: 12, width: 384, inner: 1536, vocabulary: 30522}
	// posts are the lengths of a typical batch: 360 tokens in 16 texts.
	posts = []int{14, 31, 22, 9, 27, 18, 45, 20, 12, 25, 33, 16, 21, 28, 15, 24}
)

func (e encoder) graph() *compute.Graph {
	g := &compute.Graph{}
	affine := func(out, in int) compute.Affine {
		return compute.Affine{Weight: g.Param("weight", out, in), Bias: g.Param("bias", 1, out)}
	}
	norm := func() compute.Norm {
		return compute.Norm{Gain: g.Param("gain", 1, e.width), Bias: g.Param("shift", 1, e.width), Epsilon: 1e-5}
	}
	x := g.Embed(g.Param("words", e.vocabulary, e.width), g.Param("positions", 512, e.width), compute.NoParam, norm(), 0.1)
	for layer := range e.layers {
		qkv, queries := g.Linear(x, affine(3*e.width, e.width), compute.Identity), compute.PerToken
		if layer == e.layers-1 {
			x, queries = g.First(x), compute.PerText
		}
		x = g.Residual(g.Attention(qkv, e.heads, 0.1, queries), x, affine(e.width, e.width), 0.1, norm())
		x = g.Residual(g.Linear(x, affine(e.inner, e.width), compute.GELU), x, affine(e.width, e.inner), 0.1, norm())
	}
	g.Classify(g.Linear(x, affine(e.width, e.width), compute.Tanh), affine(2, e.width))
	return g
}

// build makes a network with random weights that can score the batch and, except in int8 or with onlyScores, train on it.
func (e encoder) build(t testing.TB, d compute.Device, b compute.Batch) compute.Network {
	t.Helper()
	g := e.graph()
	limits := compute.Limits{Score: b.Size(), Longest: int(slices.Max(b.Positions)) + 1, Accumulates: e.held > 0}
	if limits.WriteOnly = e.onlyScores; !e.onlyScores && d.Profile().Precision != compute.Int8 {
		limits.Train = b.Size()
	}
	n, err := d.Build(g, limits)
	must(t, err)
	t.Cleanup(func() { must(t, n.Close()) })
	random := rand.New(rand.NewPCG(1, 2))
	values := make([]float32, max(e.vocabulary, 512, e.inner, 3*e.width)*e.width)
	for i := range values {
		values[i] = (random.Float32() - 0.5) / 8
	}
	for p, matrix := range g.Params {
		part := values[:matrix.Len()]
		if matrix.Name == "gain" {
			part = slices.Repeat([]float32{1}, e.width)
		}
		must(t, n.Write(compute.Param(p), compute.Weights, part))
	}
	return n
}

func (e encoder) batch(seed int, lengths []int) compute.Batch {
	random := rand.New(rand.NewPCG(3, uint64(seed)))
	b := compute.Batch{Starts: []int32{0}, Targets: make([]float32, 2*len(lengths))}
	for text, length := range lengths {
		for i := range length {
			b.IDs, b.Positions = append(b.IDs, random.Int32N(int32(e.vocabulary))), append(b.Positions, int32(i))
		}
		b.Starts = append(b.Starts, int32(len(b.IDs)))
		b.Targets[2*text+random.IntN(2)] = 1 / float32(len(lengths))
	}
	return b
}

func update(step int) compute.Update {
	return compute.Update{Step: step, Rate: 2e-5, WeightDecay: 0.01, Beta1: 0.9, Beta2: 0.999, Epsilon: 1e-8, Key: uint32(step)}
}

var workloads = []struct {
	name    string
	model   encoder
	lengths []int
}{
	{"base", base, posts},
	{"base-batch1", base, []int{22}},
	{"base-batch64", base, slices.Repeat(posts, 4)},
	{"base-long", base, []int{512, 512}},
	{"minilm", miniLM, posts},
	{"minilm-long", miniLM, []int{512, 512}},
}

// benchmark times a call on each workload. TOXPIPE_CPU picks the kernels, and -cpu the threads.
func benchmark(b *testing.B, d compute.Device, onlyScores bool, call func(n compute.Network, batch compute.Batch, step int) error) {
	for _, w := range workloads {
		b.Run(w.name, func(b *testing.B) {
			w.model.onlyScores = onlyScores
			batch := w.model.batch(1, w.lengths)
			n := w.model.build(b, d, batch)
			must(b, call(n, batch, 1)) // the first call faults the memory in
			for step := 2; b.Loop(); step++ {
				must(b, call(n, batch, step))
			}
			b.ReportMetric(float64(b.N*len(batch.IDs))/b.Elapsed().Seconds(), "tokens/s")
		})
	}
}

func BenchmarkStep(b *testing.B) {
	var loss float32
	benchmark(b, open(b, "", 0), false, func(n compute.Network, batch compute.Batch, step int) error {
		return n.Train(batch, update(step), &loss)
	})
}

func BenchmarkScore(b *testing.B) { benchmarkScore(b, open(b, "", 0)) }
func BenchmarkInt8(b *testing.B)  { benchmarkScore(b, openInt8(b, "", 0)) }

func benchmarkScore(b *testing.B, d compute.Device) {
	logits := make([]float32, 2*4*len(posts))
	benchmark(b, d, true, func(n compute.Network, batch compute.Batch, _ int) error { return n.Score(batch, logits) })
}
