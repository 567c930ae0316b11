package cpu

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/toxpipe/toxpipe/internal/compute"
	"github.com/toxpipe/toxpipe/internal/compute/check"
	"github.com/toxpipe/toxpipe/internal/compute/cpu/kernel"
	"github.com/toxpipe/toxpipe/internal/compute/reference"
)

func openInt8(t testing.TB, set string, threads int) compute.Device {
	t.Helper()
	d, err := InInt8(open(t, set, threads))
	must(t, err)
	return d
}

func eachInt8Set(t *testing.T, test func(t *testing.T, set string)) {
	for _, set := range kernel.Available() {
		t.Run(set.Name, func(t *testing.T) { test(t, set.Name) })
	}
}

func TestInt8Cases(t *testing.T) {
	for _, c := range append([]check.Case{check.Odd}, check.Cases...) {
		if slices.Max(c.Lengths) < 50 { // long texts try only attention, which is as in float32
			t.Run(c.Name, func(t *testing.T) {
				eachInt8Set(t, func(t *testing.T, set string) { must(t, check.Scores(openInt8(t, set, 2), c)) })
			})
		}
	}
}

func TestInt8IgnoresThreadsAndBatchMates(t *testing.T) {
	eachInt8Set(t, func(t *testing.T, set string) {
		b := tiny.batch(1, posts)
		together := score(t, tiny.build(t, openInt8(t, set, 3), b), b)
		checkAlone(t, tiny.build(t, openInt8(t, set, 1), b), b, together)
	})
}

// As in RoBERTa, one input is far above the rest and has small weights. Rounding it with them would
// put the logits off by more than the tolerance.
func TestInt8SurvivesAnOutlier(t *testing.T) {
	const width, outlier, tokens = 128, 77, 20
	g := &compute.Graph{}
	x := g.Embed(g.Param("words", tokens, width), compute.NoParam, compute.NoParam, compute.NoNorm, 0)
	x = g.Linear(x, compute.Affine{Weight: g.Param("weight", width, width), Bias: g.Param("bias", 1, width)}, compute.Identity)
	g.Classify(x, compute.Affine{Weight: g.Param("classes", 8, width), Bias: g.Param("bias", 1, 8)})
	b := compute.Batch{Starts: []int32{0, tokens}, Positions: make([]int32, tokens)}
	for id := range int32(tokens) {
		b.IDs = append(b.IDs, id)
	}
	logitsOn := func(d compute.Device) []float32 {
		n, err := d.Build(g, compute.Limits{Score: b.Size(), Longest: tokens})
		must(t, err)
		random := rand.New(rand.NewPCG(1, 2))
		for p, matrix := range g.Params {
			values := make([]float32, matrix.Len())
			for i := range values {
				values[i] = float32(random.NormFloat64())
				if scale, ok := map[string]float32{"words": 1e3, "weight": 1e-3}[matrix.Name]; ok && i%width == outlier {
					values[i] *= scale
				}
			}
			must(t, n.Write(compute.Param(p), compute.Weights, values))
		}
		logits := make([]float32, tokens*g.Classes())
		must(t, errors.Join(n.Score(b, logits), n.Close()))
		return logits
	}
	want := logitsOn(reference.Device{})
	eachInt8Set(t, func(t *testing.T, set string) {
		if off := check.Distance(logitsOn(openInt8(t, set, 1)), want); off > check.Tolerance(compute.Int8) {
			t.Errorf("the logits are off by %g", off)
		}
	})
}

func TestInt8HidesNoNaN(t *testing.T) {
	eachInt8Set(t, func(t *testing.T, set string) {
		b, d := tiny.batch(1, []int{5}), openInt8(t, set, 1)
		for p, matrix := range tiny.graph().Params {
			n := tiny.build(t, d, b)
			must(t, n.Write(compute.Param(p), compute.Weights, slices.Repeat([]float32{float32(math.NaN())}, matrix.Len())))
			if logits := score(t, n, b); !math.IsNaN(float64(logits[0])) {
				t.Errorf("with NaN in parameter %d (%s), the logits are %v", p, matrix.Name, logits)
			}
			must(t, n.Close())
		}
	})
}

func TestInt8OnlyScoresOnACPU(t *testing.T) {
	b, d := tiny.batch(1, []int{4}), openInt8(t, "", 1)
	if _, err := d.Build(tiny.graph(), compute.Limits{Train: b.Size(), Score: b.Size(), Longest: 4}); !errors.Is(err, compute.ErrInt8Training) {
		t.Errorf("Build for training = %v", err)
	}
	if err := tiny.build(t, d, b).Read(words, compute.Weights, make([]float32, tiny.vocabulary*tiny.width)); err == nil {
		t.Error("Read gave weights back")
	}
	if _, err := InInt8(reference.Device{}); !errors.Is(err, ErrInt8OnGPU) {
		t.Errorf("InInt8 of another device = %v", err)
	}
}
