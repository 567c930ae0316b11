package nn

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"time"

	"github.com/toxpipe/toxpipe/internal/compute"
	"github.com/toxpipe/toxpipe/internal/nn/checkpoint"
)

// Snapshots lets a training be interrupted, and end with the same bytes all the same. The zero
// value saves none.
//
// A snapshot is a safetensors file with the weights, both moments and the best weights so far, each
// under a prefix, and the rest of the state as JSON in its metadata.
type Snapshots struct {
	// Resume is the path of a snapshot that this same training saved on this device profile, or "".
	Resume string
	// Save stores what write writes, as the snapshot after that many steps.
	Save func(step int, write func(io.Writer) error) error
	// Every is the time between snapshots. One is also saved when training is cancelled.
	Every time.Duration
}

const (
	snapshotFormat = "1"
	bestPrefix     = "best/"
)

var partPrefixes = [...]string{compute.Weights: "weights/", compute.FirstMoment: "m/", compute.SecondMoment: "v/"}

// snapshot saves the training. Every queued step must have settled.
func (t *trainer) snapshot() error {
	if t.Snapshots.Save == nil {
		return nil
	}
	text, err := json.Marshal(t.state)
	if err != nil {
		return err
	}
	var sections []section
	for part, prefix := range partPrefixes {
		sections = append(sections, section{prefix, t.part(compute.Part(part))})
	}
	if t.state.BestEpoch > 0 {
		sections = append(sections, section{bestPrefix, t.bestWeights()})
	}
	defer debug.FreeOSMemory() // or each snapshot's buffer, as large as the embeddings, would add to the peak
	return t.Snapshots.Save(t.state.Steps, func(w io.Writer) error {
		return t.model.save(w, map[string]string{"snapshot": snapshotFormat, "state": string(text)}, sections...)
	})
}

func (t *trainer) resume(ctx context.Context) error {
	if t.Snapshots.Resume == "" {
		return nil
	}
	file, err := checkpoint.OpenSafetensors(t.Snapshots.Resume)
	if err == nil {
		err = errors.Join(t.restore(ctx, file), file.Close())
	}
	if err != nil {
		return fmt.Errorf("resuming from a snapshot: %w", err)
	}
	return nil
}

func (t *trainer) restore(ctx context.Context, file *checkpoint.Checkpoint) error {
	if format := file.Metadata["snapshot"]; format != snapshotFormat {
		return fmt.Errorf("its format %q is unknown to this version", format)
	}
	if err := json.Unmarshal([]byte(file.Metadata["state"]), &t.state); err != nil {
		return err
	}
	t.checked = t.state.Steps
	load := func(prefix string, into func(Source) error) error {
		values, err := t.model.stored(func(name string) (checkpoint.Tensor, bool) {
			tensor, ok := file.Tensors[prefix+name]
			return tensor, ok
		}, nil)
		if err != nil {
			return err
		}
		return into(values)
	}
	if t.state.BestEpoch > 0 {
		if err := load(bestPrefix, func(best Source) error { return t.recall(ctx, best) }); err != nil {
			return err
		}
	}
	for part, prefix := range partPrefixes {
		if err := load(prefix, func(values Source) error { return t.write(compute.Part(part), values) }); err != nil {
			return err
		}
	}
	return nil
}

// recall keeps the best epoch's weights, and scores the validation texts with them again.
func (t *trainer) recall(ctx context.Context, best Source) (err error) {
	if err := errors.Join(t.keep(best), t.write(compute.Weights, best)); err != nil {
		return err
	}
	t.state.BestLogits, err = t.Logits(ctx, t.Validation.Texts, t.report)
	return err
}
