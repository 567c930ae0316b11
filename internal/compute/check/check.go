// Package check holds a device to the reference: quickly when it opens, and at length in its tests.
package check

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/toxpipe/toxpipe/internal/compute"
	"github.com/toxpipe/toxpipe/internal/compute/reference"
)

// Quick uses each of a classifier's ops, forward and backward, in a few milliseconds.
var Quick = Case{Name: "quick", Layers: 2, Heads: 2, Width: 16, Inner: 80, Classes: 3, Head: compute.Tanh, Types: true, Dropout: 0.1, Lengths: []int{5, 1, 18}}

// Odd has widths that compute.WidthUnit does not divide.
var Odd = Case{Name: "odd widths", Layers: 2, Heads: 3, Width: 13, Inner: 37, Classes: 2, Head: compute.Tanh, Types: true, Dropout: 0.1, Lengths: []int{9, 20, 3}}

// Cases are the shapes that every device's tests must pass.
var Cases = []Case{
	Quick,
	{Name: "one token", Layers: 2, Heads: 1, Width: 16, Inner: 16, Classes: 2, Head: compute.Tanh, Lengths: []int{1}},
	{Name: "narrow heads", Layers: 3, Heads: 3, Width: 32, Inner: 208, Classes: 5, Head: compute.ReLU, Dropout: 0.2, Lengths: []int{33, 2, 16, 17, 7, 64, 9}},
	{Name: "many texts", Layers: 2, Heads: 2, Width: 64, Inner: 256, Classes: 2, Head: compute.GELU, Types: true, Dropout: 0.1, Lengths: slices.Repeat([]int{11, 3, 24, 6, 2}, 9)},
	{Name: "long texts", Layers: 2, Heads: 1, Width: 64, Inner: 64, Classes: 2, Head: compute.Tanh, Types: true, Dropout: 0.1, Lengths: []int{97, 512, 130}},
	// With two classes this model's second step hangs on one logit, and magnifies its rounding.
	{Name: "wide", Layers: 2, Heads: 6, Width: 64, Inner: 1552, Classes: 16, Head: compute.Tanh, Types: true, Lengths: []int{21, 12, 5}},
	{Name: "tagger", Form: Tagger, Layers: 2, Heads: 2, Width: 16, Inner: 48, Classes: 2, Types: true, Dropout: 0.1, Lengths: []int{70, 2, 19, 1, 208}},
	{Name: "layer decay", Layers: 3, Heads: 2, Width: 16, Inner: 48, Classes: 3, Head: compute.Tanh, Types: true, Dropout: 0.1, Lengths: []int{5, 12, 9}, LayerDecay: 0.5},
	{Name: "held gradients", Layers: 2, Heads: 2, Width: 32, Inner: 144, Classes: 3, Head: compute.Tanh, Types: true, Dropout: 0.1, Lengths: []int{14, 3, 8}, Held: 2},
	{Name: "held tagger", Form: Tagger, Layers: 2, Heads: 1, Width: 32, Inner: 64, Classes: 3, Dropout: 0.1, Lengths: []int{9, 20, 3}, Held: 1, LayerDecay: 0.8},
	{Name: "sliding", Form: Sliding, Heads: 2, Width: 16, Inner: 16, Classes: 3, Dropout: 0.1, Lengths: []int{6, 11, 2, 4}, Held: 1, LayerDecay: 0.8},
	{Name: "convolutional", Form: Convolutional, Layers: 2, Heads: 2, Width: 16, Inner: 32, Classes: 3, Dropout: 0.1, Lengths: []int{7, 1, 20, 2}, Held: 1},
	{Name: "recurrent", Form: Recurrent, Layers: 2, Heads: 1, Width: 75, Classes: 2, Dropout: 0.3, Lengths: []int{4, 1, 23, 9, 23, 2, 15}},
	{Name: "held recurrent", Form: Recurrent, Layers: 1, Heads: 1, Width: 32, Classes: 2, Lengths: []int{3, 8, 1}, Held: 1, LayerDecay: 0.5},
}

// Tolerance is the largest ‖got − want‖ / ‖want‖ allowed at a precision.
func Tolerance(p compute.Precision) float64 {
	switch p {
	case compute.Float32:
		return 2e-4
	case compute.Int16:
		return 0.005
	}
	return 0.05
}

// Distance is ‖got − want‖ / ‖want‖, or +Inf if that is not a number.
func Distance(got, want []float32) float64 {
	var off, size float64
	for i, w := range want {
		d := float64(got[i]) - float64(w)
		off += d * d
		size += float64(w) * float64(w)
	}
	switch {
	case off == 0:
		return 0
	case math.IsNaN(off):
		return math.Inf(1)
	}
	return math.Sqrt(off / size)
}

type reading struct {
	name   string
	values []float32
}

// readings scores, trains for two steps and scores again.
func readings(d compute.Device, c Case) ([]reading, error) {
	s, err := c.build(d, c.limits())
	if err != nil {
		return nil, err
	}
	all := []reading{{"the logits", s.score(c.batch(1))}}
	add := func(what string, parts [][]float32) {
		for p, values := range slices.Backward(parts) {
			all = append(all, reading{what + " of " + s.graph.Params[p].Name, values})
		}
	}
	before := s.read(compute.Weights)
	all = append(all, reading{"the first loss", s.train(c, 1, 1)})
	add("the gradient", s.read(compute.FirstMoment)) // after one step it is a multiple of the gradient
	all = append(all, reading{"the second loss", s.train(c, 2, 2)})
	add("the second moment", s.read(compute.SecondMoment))
	changes := s.read(compute.Weights)
	for p, weights := range changes {
		for i := range weights {
			weights[i] -= before[p][i]
		}
	}
	add("the update", changes)
	all = append(all, reading{"the logits after training", s.score(c.batch(3))})
	return all, s.close()
}

// Matches compares a device's logits, losses, gradients and updates with the reference's, and
// names everything that differs.
func Matches(d compute.Device, c Case) error {
	want, err := readings(reference.Device{}, c)
	if err != nil {
		return err
	}
	got, err := readings(d, c)
	if err != nil {
		return err
	}
	var faults []error
	tolerance := Tolerance(d.Profile().Precision)
	for i, w := range want {
		if off := Distance(got[i].values, w.values); off > tolerance {
			faults = append(faults, fmt.Errorf("%s: off by %.2g, over %g", w.name, off, tolerance))
		}
	}
	return errors.Join(faults...)
}

// Repeats checks that two devices with one profile give the same bytes, even though the second is
// interrupted: its training goes on in a new network that was given the first one's parts, and the
// final weights are scored by a network that cannot train.
func Repeats(a, b compute.Device, c Case) error {
	const pause, steps = 2, 5
	whole, err := c.build(a, c.limits())
	if err != nil {
		return err
	}
	wantLosses, wantWeights, wantLogits := whole.train(c, 1, steps), whole.read(compute.Weights), whole.score(c.batch(1))
	if err := whole.close(); err != nil {
		return err
	}

	s, err := c.build(b, c.limits())
	if err != nil {
		return err
	}
	losses := s.train(c, 1, pause)
	if s, err = moved(s, b, c, c.limits(), compute.Weights, compute.FirstMoment, compute.SecondMoment); err != nil {
		return err
	}
	s.score(c.batch(1))
	losses = append(losses, s.train(c, pause+1, steps)...)
	scoring := c.limits()
	scoring.Train = compute.Size{}
	if s, err = moved(s, b, c, scoring, compute.Weights); err != nil {
		return err
	}
	weights, logits := s.read(compute.Weights), s.score(c.batch(1))

	faults := []error{s.close()}
	differs := func(name string, got, want []float32) {
		if !slices.Equal(got, want) {
			faults = append(faults, fmt.Errorf("%s: not the same bytes, off by %.2g", name, Distance(got, want)))
		}
	}
	differs("the losses", losses, wantLosses)
	differs("the logits", logits, wantLogits)
	for p, matrix := range s.graph.Params {
		differs(matrix.Name, weights[p], wantWeights[p])
	}
	return errors.Join(faults...)
}

// moved copies parts of a network to a new one, and closes the old one.
func moved(old *subject, d compute.Device, c Case, limits compute.Limits, parts ...compute.Part) (*subject, error) {
	s, err := c.build(d, limits)
	if err != nil {
		return nil, errors.Join(err, old.close())
	}
	for _, part := range parts {
		for p, values := range old.read(part) {
			s.note(s.network.Write(compute.Param(p), part, values))
		}
	}
	s.note(old.close())
	return s, nil
}
