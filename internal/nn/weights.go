package nn

import (
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/toxpipe/toxpipe/internal/compute"
	"github.com/toxpipe/toxpipe/internal/nn/checkpoint"
)

// Source fills in the values of any of a classifier's parameters.
type Source func(p compute.Param, values []float32) error

// Random streams, so that no use of a seed disturbs another.
const (
	initStream = iota << 32
	orderStream
	dropoutStream
)

// Untrained gives the values that transformers or PyTorch starts a new model with.
func (m *Classifier) Untrained(seed uint64) Source {
	return func(p compute.Param, values []float32) error {
		random := rand.New(rand.NewPCG(seed, initStream+uint64(p)))
		for i := range values {
			values[i] = float32(m.params[p].draw(random))
		}
		return nil
	}
}

// HeadClasses is the number of classes of a checkpoint's own head, or 0 if it has no whole head.
func (c Config) HeadClasses(file *checkpoint.Checkpoint) int {
	if _, pools := c.find(file, c.family.pool+".weight"); c.Head.kind() == StandardHead && !pools {
		return 0
	}
	if t, ok := c.find(file, c.Head.lastLayer(c)+".weight"); ok && len(t.Shape) == 2 && t.Check(t.Shape...) == nil {
		return t.Shape[0]
	}
	return 0
}

// Pretrained gives an encoder's values from a checkpoint. Only the head may be new: all of it when
// the checkpoint has another or none, and its last layer when that has another number of classes.
// The standard head keeps its pooling layer from any checkpoint that has one.
//
// A kept head's class i is the checkpoint's class order[i]; nil leaves the order as it is.
func (m *Classifier) Pretrained(file *checkpoint.Checkpoint, order []int, seed uint64) (Source, error) {
	keepsInner := m.Head.Same(m.Config.Head)
	keepsLast := keepsInner && m.Config.HeadClasses(file) == m.Classes()
	if m.Head.kind() == StandardHead {
		_, keepsInner = m.Config.find(file, m.Config.family.pool+".weight")
	}
	isNew := map[compute.Param]bool{m.classify.Weight: !keepsLast, m.classify.Bias: !keepsLast}
	for p := m.firstOfHead; p < m.classify.Weight; p++ {
		isNew[p] = !keepsInner
	}
	stored, err := m.stored(func(name string) (checkpoint.Tensor, bool) { return m.Config.find(file, name) }, isNew)
	if err != nil {
		return nil, err
	}
	return func(p compute.Param, values []float32) error {
		if isNew[p] {
			return m.Untrained(seed)(p, values)
		}
		if order == nil || p != m.classify.Weight && p != m.classify.Bias {
			return stored(p, values)
		}
		theirs, width := make([]float32, len(values)), len(values)/len(order)
		if err := stored(p, theirs); err != nil {
			return err
		}
		for class, from := range order {
			copy(values[class*width:], theirs[from*width:][:width])
		}
		return nil
	}, nil
}

// Saved gives the values that Save wrote for this same model.
func (m *Classifier) Saved(file *checkpoint.Checkpoint) (Source, error) {
	return m.stored(func(name string) (checkpoint.Tensor, bool) { return m.Config.find(file, name) }, nil)
}

// Rescaled gives the values of a model whose logit for class c is scale times this one's, plus offsets[c].
func (m *Classifier) Rescaled(source Source, scale float64, offsets []float64) Source {
	return func(p compute.Param, values []float32) error {
		if err := source(p, values); err != nil || p != m.classify.Weight && p != m.classify.Bias {
			return err
		}
		for i := range values {
			if values[i] *= float32(scale); p == m.classify.Bias {
				values[i] += float32(offsets[i])
			}
		}
		return nil
	}
}

// stored checks that find has every parameter but the skipped ones, and reads them on demand.
func (m *Classifier) stored(find func(name string) (checkpoint.Tensor, bool), skip map[compute.Param]bool) (Source, error) {
	tensors := make([][]checkpoint.Tensor, len(m.params))
	for p, param := range m.params {
		if skip[compute.Param(p)] {
			continue
		}
		for _, name := range param.names {
			t, ok := find(name)
			if !ok {
				return nil, fmt.Errorf("the weight %q is missing, although the model's settings call for it", name)
			}
			if err := t.Check(param.shape...); err != nil {
				return nil, fmt.Errorf("the weight %q cannot be used: %w", name, err)
			}
			tensors[p] = append(tensors[p], t)
		}
	}
	return func(p compute.Param, values []float32) error {
		each := len(values) / len(tensors[p])
		for i, t := range tensors[p] {
			if err := t.Read(values[i*each:][:each]); err != nil {
				return fmt.Errorf("reading the weight %q: %w", m.params[p].names[i], err)
			}
		}
		return nil
	}, nil
}

var oldNormNames = strings.NewReplacer("LayerNorm.weight", "LayerNorm.gamma", "LayerNorm.bias", "LayerNorm.beta")

// find looks a weight up with and without the family's prefix, and under BERT's old names.
func (c Config) find(file *checkpoint.Checkpoint, name string) (checkpoint.Tensor, bool) {
	bare := strings.TrimPrefix(name, c.family.prefix)
	for _, spelling := range []string{name, bare, oldNormNames.Replace(name), oldNormNames.Replace(bare)} {
		if t, ok := file.Tensors[spelling]; ok {
			return t, true
		}
	}
	return checkpoint.Tensor{}, false
}

// Save writes the values as the safetensors file that transformers loads.
func (m *Classifier) Save(w io.Writer, values Source) error {
	return m.save(w, map[string]string{"format": "pt"}, section{values: values})
}

// SaveEncoder is Save without the head.
func (m *Classifier) SaveEncoder(w io.Writer, values Source) error {
	encoder := *m
	encoder.params = m.params[:m.firstOfHead]
	return encoder.Save(w, values)
}

// section is one copy of every parameter in a file, under a prefix.
type section struct {
	prefix string
	values Source
}

func (m *Classifier) save(w io.Writer, metadata map[string]string, sections ...section) error {
	var entries []checkpoint.Entry
	for _, s := range sections {
		for _, param := range m.params {
			for _, name := range param.names {
				entries = append(entries, checkpoint.Entry{Name: s.prefix + name, Shape: param.shape})
			}
		}
	}
	file, err := checkpoint.NewWriter(w, entries, metadata)
	if err != nil {
		return err
	}
	buffer := m.buffer()
	for _, s := range sections {
		if err := m.each(buffer, s.values, func(_ compute.Param, values []float32) error { return file.Write(values) }); err != nil {
			return err
		}
	}
	return nil
}

// room gives memory for a parameter's values, until it is next called.
type room func(p compute.Param) []float32

// buffer is a room that grows to the largest parameter that it is asked for.
func (m *Classifier) buffer() room {
	var values []float32
	return func(p compute.Param) []float32 {
		n := m.graph.Params[p].Len()
		values = slices.Grow(values[:0], n)[:n]
		return values
	}
}

// each passes every parameter's values to visit.
func (m *Classifier) each(in room, from Source, visit func(compute.Param, []float32) error) error {
	for p := range compute.Param(len(m.params)) {
		values := in(p)
		if err := from(p, values); err != nil {
			return err
		}
		if err := visit(p, values); err != nil {
			return err
		}
	}
	return nil
}
