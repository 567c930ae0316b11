package cpu

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/toxpipe/toxpipe/internal/compute"
	"github.com/toxpipe/toxpipe/internal/compute/check"
	"github.com/toxpipe/toxpipe/internal/compute/reference"
)

var tiny = encoder{layers: 2, heads: 2, width: 32, inner: 80, vocabulary: 300}

// words is the word table in an encoder's graph.
const words compute.Param = 0

func (e encoder) read(t *testing.T, n compute.Network, p compute.Param, part compute.Part) []float32 {
	t.Helper()
	values := make([]float32, e.graph().Params[p].Len())
	must(t, n.Read(p, part, values))
	return values
}

func score(t *testing.T, n compute.Network, b compute.Batch) []float32 {
	t.Helper()
	logits := make([]float32, 2*b.Size().Texts)
	must(t, n.Score(b, logits))
	return logits
}

func TestLogitsIgnoreBatchMates(t *testing.T) {
	eachSet(t, func(t *testing.T, set string) {
		b := tiny.batch(1, slices.Concat(posts, []int{300}, posts))
		n := tiny.build(t, open(t, set, 2), b)
		checkAlone(t, n, b, score(t, n, b))
	})
}

func checkAlone(t *testing.T, n compute.Network, b compute.Batch, together []float32) {
	t.Helper()
	for text := range b.Size().Texts {
		start, end := b.Starts[text], b.Starts[text+1]
		alone := score(t, n, compute.Batch{IDs: b.IDs[start:end], Positions: b.Positions[start:end], Starts: []int32{0, end - start}})
		if want := together[2*text:][:2]; !slices.Equal(alone, want) {
			t.Errorf("text %d scores %v alone and %v in a batch", text, alone, want)
		}
	}
}

func TestWriteOnlyNetworkScoresTheSame(t *testing.T) {
	t.Run("tiny", func(t *testing.T) { testWriteOnly(t, tiny) })
	t.Run("several chunks, with padding", func(t *testing.T) {
		e := tiny
		e.inner = 2*depthChunk + 75
		testWriteOnly(t, e)
	})
}

func testWriteOnly(t *testing.T, e encoder) {
	eachSet(t, func(t *testing.T, set string) {
		d, g, b := open(t, set, 2), e.graph(), e.batch(1, posts)
		whole := e.build(t, d, b)
		lean, err := d.Build(g, compute.Limits{Score: b.Size(), Longest: slices.Max(posts), WriteOnly: true})
		must(t, err)
		for p := range compute.Param(len(g.Params)) {
			values := e.read(t, whole, p, compute.Weights)
			if home := lean.(compute.Housing).Home(p); home != nil {
				values = home[:copy(home, values)]
			} else if p == words {
				t.Error("the word table has no home")
			}
			must(t, lean.Write(p, compute.Weights, values))
		}
		if got, want := score(t, lean, b), score(t, whole, b); !slices.Equal(got, want) {
			t.Errorf("the logits are %v, want %v", got, want)
		}
		if lean.Read(words, compute.Weights, make([]float32, g.Params[words].Len())) == nil {
			t.Error("Read gave weights back")
		}
		must(t, lean.Close())
	})
}

// Rows of the word table fall behind and catch up. That must not show, however often they are read.
func TestLaggingRows(t *testing.T) {
	t.Run("plain", func(t *testing.T) { testLaggingRows(t, tiny) })
	t.Run("accumulating", func(t *testing.T) {
		e := tiny
		e.held = 1
		testLaggingRows(t, e)
	})
}

func testLaggingRows(t *testing.T, e encoder) {
	lengths := []int{2, 1}
	train := func(t *testing.T, d compute.Device, readEvery int) (parts [3][]float32) {
		n := e.build(t, d, e.batch(0, lengths))
		const steps = 2*maxLag + 5
		for step := 1; step <= steps; step++ {
			u := update(step)
			u.Rate, u.WeightDecay, u.Epsilon = 1e-2/float64(step), 2, 0.05
			for left := e.held; left >= 0; left-- {
				u.Hold = left > 0
				must(t, n.Train(e.batch(step+left*steps, lengths), u, new(float32)))
			}
			if step%readEvery == 0 || step == steps {
				for part := range parts {
					parts[part] = e.read(t, n, words, compute.Part(part))
				}
			}
		}
		return parts
	}
	want := train(t, reference.Device{}, math.MaxInt)
	eachSet(t, func(t *testing.T, set string) {
		d := open(t, set, 2)
		lazy, eager := train(t, d, math.MaxInt), train(t, d, 1)
		for part := range lazy {
			if !slices.Equal(lazy[part], eager[part]) {
				t.Errorf("part %d depends on how often it is read", part)
			}
			if off := check.Distance(lazy[part], want[part]); off > check.Tolerance(d.Profile().Precision) {
				t.Errorf("part %d is off by %g", part, off)
			}
		}
	})
}

func TestStepsAllocateNothing(t *testing.T) {
	eachSet(t, func(t *testing.T, set string) {
		b := tiny.batch(1, posts[:4])
		n, logits, loss := tiny.build(t, open(t, set, 2), b), make([]float32, 8), new(float32)
		if allocations := testing.AllocsPerRun(10, func() {
			must(t, n.Train(b, update(1), loss))
			must(t, n.Score(b, logits))
		}); allocations != 0 {
			t.Errorf("a step and a scoring make %v allocations", allocations)
		}
	})
}

// Training stops on a NaN loss, so no kernel may hide one.
func TestNaNReachesTheLoss(t *testing.T) {
	eachSet(t, func(t *testing.T, set string) {
		b, d := tiny.batch(1, []int{5}), open(t, set, 1)
		for p, matrix := range tiny.graph().Params {
			n, loss := tiny.build(t, d, b), float32(0)
			must(t, n.Write(compute.Param(p), compute.Weights, slices.Repeat([]float32{float32(math.NaN())}, matrix.Len())))
			must(t, n.Train(b, update(1), &loss))
			must(t, n.Close())
			if !math.IsNaN(float64(loss)) {
				t.Errorf("with NaN in parameter %d (%s), the loss is %v", p, matrix.Name, loss)
			}
		}
	})
}

func TestBadCallsAreRefused(t *testing.T) {
	good := tiny.batch(1, []int{4, 4})
	n := tiny.build(t, open(t, "", 2), good)
	before := score(t, n, good)
	for want, spoil := range map[string]func(*compute.Batch){
		"over the network's limit": func(b *compute.Batch) { *b = tiny.batch(1, []int{3, 3, 3}) },
		"has 5 tokens":             func(b *compute.Batch) { b.Starts[1] = 5 },
		"has 0 tokens":             func(b *compute.Batch) { b.Starts[1] = 0 },
		"do not cover":             func(b *compute.Batch) { b.Starts[2] = 7 },
		"row 300 of words":         func(b *compute.Batch) { b.IDs[3] = 300 },
		"row -1 of positions":      func(b *compute.Batch) { b.Positions[0] = -1 },
		"has 0 targets":            func(b *compute.Batch) { b.Targets = nil },
	} {
		b := tiny.batch(1, []int{4, 4})
		spoil(&b)
		if err := n.Train(b, update(1), new(float32)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Train = %v, want an error with %q", err, want)
		}
	}
	if err := n.Write(words, compute.Weights, make([]float32, 3)); err == nil {
		t.Error("Write took too few values")
	}
	if err := n.Score(good, make([]float32, 3)); err == nil {
		t.Error("Score took too little room for the logits")
	}
	if after := score(t, n, good); !slices.Equal(after, before) {
		t.Errorf("refused calls changed the logits from %v to %v", before, after)
	}
	must(t, n.Close())
	if err := n.Score(good, before); !errors.Is(err, errClosed) {
		t.Errorf("Score after Close = %v", err)
	}
}

func TestOutOfMemory(t *testing.T) {
	d, b, huge := open(t, "", 2), tiny.batch(1, []int{4}), tiny
	huge.inner = 1 << 44
	if _, err := d.Build(huge.graph(), compute.Limits{Score: b.Size(), Longest: 4}); !errors.Is(err, compute.ErrOutOfMemory) {
		t.Errorf("Build = %v, want ErrOutOfMemory", err)
	}
	score(t, tiny.build(t, d, b), b)
}
