package nn

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/toxpipe/toxpipe/internal/compute"
)

// waitEvery is how often a loop waits for its device, to check losses and report progress. Waiting
// after every batch would leave a GPU idle.
const waitEvery = 100 * time.Millisecond

// ErrNotFinite is wrapped by the error for a loss or a score that is NaN or infinite.
var ErrNotFinite = errors.New("not a finite number")

// Network is a classifier with its values, on a device.
type Network struct {
	model  *Classifier
	net    compute.Network
	limits compute.Limits
	batch  compute.Batch
}

// Open puts the classifier on a device, to score texts of up to maxTokens.
func (m *Classifier) Open(device compute.Device, values Source, maxTokens int) (*Network, error) {
	return m.open(device, values, compute.Limits{Longest: maxTokens, WriteOnly: true})
}

func (m *Classifier) open(device compute.Device, values Source, limits compute.Limits) (*Network, error) {
	limits.Score = device.ScoreSize()
	net, err := device.Build(m.graph, limits)
	if err != nil {
		return nil, err
	}
	n := &Network{model: m, net: net, limits: limits}
	if err := n.load(values); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

// Close frees the device's memory.
func (n *Network) Close() error { return n.net.Close() }

// load gives a new network its weights.
func (n *Network) load(from Source) error {
	buffer := n.model.buffer()
	homeOrBuffer := func(p compute.Param) []float32 {
		if housing, ok := n.net.(compute.Housing); ok && housing.Home(p) != nil {
			return housing.Home(p)
		}
		return buffer(p)
	}
	return n.model.each(homeOrBuffer, from, n.writer(compute.Weights))
}

func (n *Network) write(part compute.Part, from Source) error {
	return n.model.each(n.model.buffer(), from, n.writer(part))
}

func (n *Network) writer(part compute.Part) func(compute.Param, []float32) error {
	return func(p compute.Param, values []float32) error { return n.net.Write(p, part, values) }
}

func (n *Network) part(part compute.Part) Source {
	return func(p compute.Param, values []float32) error { return n.net.Read(p, part, values) }
}

// Logits scores texts, and gives [texts, classes], or a tagger's [tokens, classes]. It
// tells progress how many are done.
func (n *Network) Logits(ctx context.Context, texts [][]int32, progress func(done int)) ([]float32, error) {
	classes, starts := n.model.Classes(), rowStarts(n.model.graph, texts)
	logits, waited := make([]float32, starts[len(texts)]*classes), time.Now()
	for done := 0; done < len(texts); {
		if ctx.Err() != nil {
			return nil, errors.Join(context.Cause(ctx), n.net.Wait())
		}
		end := done + fitting(texts[done:], n.limits.Score)
		n.model.Config.pack(&n.batch, texts[done:end])
		if err := n.net.Score(n.batch, logits[starts[done]*classes:starts[end]*classes]); err != nil {
			return nil, err
		}
		if done = end; done == len(texts) || time.Since(waited) > waitEvery {
			if err := n.net.Wait(); err != nil {
				return nil, err
			}
			progress(done)
			waited = time.Now()
		}
	}
	if slices.ContainsFunc(logits, notFinite) {
		return nil, fmt.Errorf("the model gave a score that is %w", ErrNotFinite)
	}
	return logits, nil
}

func notFinite(x float32) bool { return math.IsNaN(float64(x)) || math.IsInf(float64(x), 0) }

// Probabilities is the softmax of each row of logits [rows, classes].
func Probabilities(logits []float32, classes int) [][]float64 {
	rows := make([][]float64, 0, len(logits)/classes)
	for z := range slices.Chunk(logits, classes) {
		p, top, sum := make([]float64, classes), float64(slices.Max(z)), 0.0
		for c := range p {
			p[c] = math.Exp(float64(z[c]) - top)
			sum += p[c]
		}
		for c := range p {
			p[c] /= sum
		}
		rows = append(rows, p)
	}
	return rows
}
