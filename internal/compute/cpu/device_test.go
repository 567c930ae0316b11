package cpu

import (
	"slices"
	"strings"
	"testing"

	"github.com/toxpipe/toxpipe/internal/compute"
	"github.com/toxpipe/toxpipe/internal/compute/check"
	"github.com/toxpipe/toxpipe/internal/compute/cpu/kernel"
)

// open takes an instruction set or none, then a comma and a precision or not.
func open(t testing.TB, way string, threads int) compute.Device {
	t.Helper()
	set, precision, _ := strings.Cut(way, ",")
	d, err := Open(Options{Instructions: set, Precision: compute.Precision(precision), Threads: threads})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { must(t, d.Close()) })
	return d
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eachSet runs a test with each set of kernels, at each precision that it trains in.
func eachSet(t *testing.T, test func(t *testing.T, set string)) {
	modes, err := allowedModes(kernel.Names[0])
	must(t, err)
	for _, m := range modes {
		way := m.Name + "," + string(m.precision)
		t.Run(way, func(t *testing.T) { test(t, way) })
	}
}

func TestCases(t *testing.T) {
	own := []check.Case{
		check.Odd,
		{Name: "wide heads", Layers: 2, Heads: 2, Width: 80, Inner: 16, Classes: 19, Head: compute.Tanh, Dropout: 0.1, Lengths: []int{70, 3}},
		{Name: "deep sums", Form: check.Tagger, Layers: 1, Heads: 1, Width: 16, Inner: 16, Classes: 2, Lengths: slices.Repeat([]int{13}, 2*bandRows/13+3)},
		{Name: "odd windows", Form: check.Convolutional, Layers: 2, Heads: 1, Width: 13, Inner: 16, Classes: 2, Lengths: []int{1, 9, 2}},
		{Name: "many recurrent texts", Form: check.Recurrent, Layers: 1, Heads: 1, Width: 20, Classes: 2, Lengths: slices.Repeat([]int{5, 1, 12}, abreast-1)},
	}
	for _, c := range append(own, check.Cases...) {
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			eachSet(t, func(t *testing.T, set string) {
				must(t, check.Matches(open(t, set, 2), c))
				must(t, check.Repeats(open(t, set, 1), open(t, set, 2), c))
				must(t, check.Repeats(open(t, set, 1), open(t, set, 3), c))
			})
		})
	}
}

// With many threads, products are cut into thin bands and most tasks are taken from other queues.
func TestManyThreads(t *testing.T) {
	c := check.Quick
	c.Lengths = slices.Repeat(c.Lengths, 9)
	eachSet(t, func(t *testing.T, set string) { must(t, check.Repeats(open(t, set, 1), open(t, set, 24), c)) })
}

func TestVNNIGivesTheBytesOfAVX2(t *testing.T) {
	if !slices.ContainsFunc(kernel.Available(), func(s *kernel.Set) bool { return s.Name == kernel.AVX2VNNI }) {
		t.Skip("this processor has no AVX-VNNI")
	}
	with, without := open(t, kernel.AVX2VNNI+",int16", 1), open(t, kernel.AVX2+",int16", 1)
	if with.Profile() != without.Profile() {
		t.Errorf("the profiles are %s and %s", with.Profile(), without.Profile())
	}
	must(t, check.Repeats(with, without, check.Odd))
}

func TestOptions(t *testing.T) {
	t.Setenv(CapVariable, "Go")
	precisions, err := Precisions()
	must(t, err)
	if got := open(t, "", 1).Profile(); got.Precision != compute.Float32 || !strings.HasPrefix(got.Numerics, "go-") || !slices.Equal(precisions, []compute.Precision{compute.Float32}) {
		t.Errorf("with %s=go the profile is %s and the precisions %s", CapVariable, got, precisions)
	}
	for want, o := range map[string]Options{
		"use the precision float32":                      {Precision: compute.BFloat16},
		"avx512-bf16, avx512, avx2-vnni, avx2, neon, go": {Instructions: "sse"},
	} {
		if _, err := Open(o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Open(%+v) = %v, want an error with %q", o, err, want)
		}
	}
	set, err := choose(Options{Instructions: kernel.AVX512BF16, Precision: compute.Float32})
	must(t, err)
	if set.HasBFloat16() {
		t.Errorf("float32 chose the set %s", set.Name)
	}
}

func TestWrongKernelsAreRefused(t *testing.T) {
	best, err := choose(Options{})
	must(t, err)
	broken := *best.Set
	broken.Name, broken.Softmax = "broken", func(block, float32) {}
	if err := verify(mode{&broken, best.precision}); err == nil || !strings.Contains(err.Error(), "the logits") {
		t.Errorf("verify = %v, want it to name the logits", err)
	}
}
