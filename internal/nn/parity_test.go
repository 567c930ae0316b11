package nn

import (
	"encoding/json"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/toxpipe/toxpipe/internal/compute"
	"github.com/toxpipe/toxpipe/internal/compute/check"
	"github.com/toxpipe/toxpipe/internal/compute/cpu"
	"github.com/toxpipe/toxpipe/internal/compute/reference"
	"github.com/toxpipe/toxpipe/internal/nn/checkpoint"
)

// record is what testdata/record.py saw PyTorch compute.
type record struct {
	Model         string
	Head          Head
	RNN           *RNN
	Fresh         []string // the weights that the checkpoint has no values for
	Dropout       []float32
	DropoutWidths []int `json:"dropout_widths"`
	Texts         [][]int32
	Classes       []int
	Scored        [][]int32
	Logits        []float32
	Gradients     map[string][]float32
	BFloat16      map[string]float64 // the gradients that PyTorch's own bfloat16 misses by over 0.1
	Recipe        Recipe
	Losses        []float64
}

// tolerances bound the relative distance of the logits and of each gradient, and the absolute
// difference of each loss.
var tolerances = map[compute.Precision]struct{ logits, gradient, loss float64 }{
	compute.Float32:  {1e-4, 1e-3, 1e-3},
	compute.BFloat16: {0.03, 0.15, 0.03},
	compute.Int16:    {0.01, 0.15, 0.01},
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func readRecord(t *testing.T, name string) (r record) {
	t.Helper()
	if err := json.Unmarshal(must(os.ReadFile(filepath.Join("testdata", name+".json"))), &r); err != nil {
		t.Fatal(err)
	}
	return r
}

func openCheckpoint(t *testing.T, dir string) (Config, *checkpoint.Checkpoint) {
	file := must(checkpoint.Open(dir))
	t.Cleanup(func() { file.Close() })
	return must(ParseConfig(must(os.ReadFile(filepath.Join(dir, "config.json"))))), file
}

// cpuDevices are this machine's best kernels at each precision that it has.
func cpuDevices(t *testing.T) (devices []compute.Device) {
	for _, precision := range must(cpu.Precisions()) {
		device := must(cpu.Open(cpu.Options{Precision: precision}))
		t.Cleanup(func() { device.Close() })
		devices = append(devices, device)
	}
	return devices
}

func TestParityWithPyTorch(t *testing.T) {
	tinyParity(t, append(cpuDevices(t), reference.Device{}))
}

func tinyParity(t *testing.T, devices []compute.Device) {
	for _, path := range must(filepath.Glob("testdata/tiny-*.json")) {
		name := strings.TrimSuffix(filepath.Base(path), ".json")
		r := readRecord(t, name)
		t.Run(name, func(t *testing.T) { parity(t, r, filepath.Join("testdata", r.Model), devices) })
	}
}

// recordedEncoder gives a record's model with dropout and without, and its first values.
func recordedEncoder(t *testing.T, r record, dir string) (dropping, m *Classifier, start Source) {
	config, file := openCheckpoint(t, dir)
	classes := len(r.Logits) / len(r.Scored)
	if r.Head.Kind == TokenHead {
		classes = 2
	}
	dropping = NewClassifier(config, r.Head, classes)
	config.Dropout, config.AttentionDropout, config.HeadDropout, r.Head.Dropout = 0, 0, new(float32), 0
	m = NewClassifier(config, r.Head, classes)
	pretrained := must(m.Pretrained(file, nil, 0))
	return dropping, m, func(p compute.Param, values []float32) error {
		if !slices.Contains(r.Fresh, m.params[p].names[0]) {
			return pretrained(p, values)
		}
		for i := range values {
			values[i] = float32((float64(compute.Mix(uint32(i+1)))/(1<<32) - 0.5) / 10)
		}
		return nil
	}
}

// recordedRNN is recordedEncoder for an RNN. It arranges the record's texts.
func recordedRNN(t *testing.T, r record, dir string) (dropping, m *Classifier, start Source) {
	file := must(checkpoint.Open(dir))
	t.Cleanup(func() { file.Close() })
	shape := *r.RNN
	for _, text := range slices.Concat(r.Texts, r.Scored) {
		shape.Arrange(text)
	}
	dropping = NewRNN(shape, 60, 2)
	shape.Dropout = 0
	m = NewRNN(shape, 60, 2)
	return dropping, m, must(m.Saved(file))
}

func parity(t *testing.T, r record, dir string, devices []compute.Device) {
	recorded := recordedEncoder
	if r.RNN != nil {
		recorded = recordedRNN
	}
	dropping, m, start := recorded(t, r, dir)
	if rates, widths := dropouts(dropping); !slices.Equal(rates, r.Dropout) || r.DropoutWidths != nil && !slices.Equal(widths, r.DropoutWidths) {
		t.Errorf("it drops at the rates %v from the widths %v, PyTorch at %v from %v", rates, widths, r.Dropout, r.DropoutWidths)
	}
	examples := Examples{Texts: r.Texts, Classes: r.Classes}
	training := Training{Recipe: r.Recipe, Train: examples, Validation: examples}
	training.Batch, training.WeightDecay, training.Warmup = len(r.Texts)/r.Recipe.Accumulate, 0.01, 0.1
	for _, device := range devices {
		t.Run(device.Profile().String(), func(t *testing.T) {
			tolerance := tolerances[device.Profile().Precision]
			network := must(m.Open(device, start, longest(r.Scored)))
			logits := check.Distance(must(network.Logits(t.Context(), r.Scored, func(int) {})), r.Logits)
			network.Close()
			if logits > tolerance.logits {
				t.Errorf("the logits are off by %.2g", logits)
			}

			gradient := 0.0
			for p, off := range gradientDistances(t, must(m.newTrainer(device, start, training)), r) {
				allowed := tolerance.gradient
				if device.Profile().Precision == compute.BFloat16 {
					allowed = max(allowed, 1.1*r.BFloat16[m.params[p].names[0]])
				}
				if gradient = max(gradient, off); off > allowed {
					t.Errorf("the gradient of %s is off by %.2g", m.params[p].names[0], off)
				}
			}

			loss := 0.0
			for step, epoch := range must(m.Finetune(t.Context(), device, start, training, io.Discard)).History {
				off := math.Abs(epoch.TrainLoss - r.Losses[step])
				if loss = max(loss, off); off > tolerance.loss {
					t.Errorf("the loss at step %d is %.5f, PyTorch's %.5f", step+1, epoch.TrainLoss, r.Losses[step])
				}
			}
			t.Logf("largest differences: logits %.1e, gradients %.1e, losses %.1e", logits, gradient, loss)
		})
	}
}

// gradientDistances takes one step, after which the first moments are a tenth of the gradients.
func gradientDistances(t *testing.T, tr *trainer, r record) (distances []float64) {
	defer tr.Close()
	if err := tr.step(); err != nil {
		t.Fatal(err)
	}
	seen := 0
	err := tr.model.each(tr.model.buffer(), tr.part(compute.FirstMoment), func(p compute.Param, moments []float32) error {
		var got, want []float32
		names := tr.model.params[p].names
		for i, name := range names {
			each := len(moments) / len(names)
			got, want = append(got, sketch(moments[i*each:][:each], 10)...), append(want, r.Gradients[name]...)
		}
		seen += len(names)
		distances = append(distances, check.Distance(got, want))
		return nil
	})
	if err != nil || seen != len(r.Gradients) {
		t.Fatalf("read %d gradients of PyTorch's %d: %v", seen, len(r.Gradients), err)
	}
	return distances
}

// sketch is record.py's function of the same name.
func sketch(values []float32, scale float64) []float32 {
	var sums [16]float64
	for i, x := range values {
		hash := compute.Mix(uint32(i + 1))
		sums[hash%16] += float64(x) * (1 - 2*float64(hash>>31))
	}
	out := make([]float32, len(sums))
	for i, sum := range sums {
		out[i] = float32(scale * sum)
	}
	return out
}

// dropouts is record.py's function of the same name.
func dropouts(m *Classifier) (rates []float32, widths []int) {
	for _, op := range m.graph.Ops {
		var drop compute.Drop
		_, out := op.Tensors()
		width := m.cols(out)
		switch op := op.(type) {
		case *compute.Embed:
			drop = op.Drop
		case *compute.Attention:
			drop, width = op.Drop, 0
		case *compute.Residual:
			drop = op.Drop
		case *compute.Dropout:
			drop = op.Drop
		}
		if drop.Rate > 0 {
			rates, widths = append(rates, drop.Rate), append(widths, width)
		}
	}
	return rates, widths
}
