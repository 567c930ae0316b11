package nn

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"runtime/debug"
	"slices"
	"time"

	"github.com/toxpipe/toxpipe/internal/compute"
	"github.com/toxpipe/toxpipe/internal/stats"
)

// Training is one fine-tuning to run.
type Training struct {
	Recipe
	Train, Validation Examples // neither is empty
	// Score rates the model by its probabilities for the validation rows; nil means accuracy.
	Score     func(probabilities [][]float64) float64
	Progress  func(Progress)
	Snapshots Snapshots
}

// Progress says how far training has got.
type Progress struct {
	Step, Steps int     // done, and in all
	Epoch       int     // counted from 1
	Loss        float64 // the mean since the last validation
	Validated   int     // texts so far of the validation under way, or 0
}

// Epoch is one line of a training's history: an epoch, or the share of one between two validations.
type Epoch struct {
	Epoch              float64 `json:"epoch"` // epochs done at its end
	Step               int     `json:"step"`  // steps done at its end
	TrainLoss          float64 `json:"train_loss"`
	ValidationLoss     float64 `json:"validation_loss"`
	ValidationAccuracy float64 `json:"validation_accuracy"`
	ValidationScore    float64 `json:"validation_score"` // by Training.Score
}

// Outcome is what training has found so far.
type Outcome struct {
	Steps      int       `json:"steps"`
	History    []Epoch   `json:"history"`
	BestEpoch  float64   `json:"best_epoch"` // the first with the highest score
	BestLogits []float32 `json:"-"`          // its scores of the validation texts; a tagger's are too many for a snapshot's header
}

// trainer is a training under way.
type trainer struct {
	Training
	*Network
	steps  [][]int // the texts of each step, by number
	pauses []pause
	starts []int // of each training text's classes

	state   state
	best    [][]float32 // the best epoch's weights by parameter, once training has moved past them
	losses  [][]float32 // by step and batch
	checked int         // steps whose losses are in the state
}

// state is all that a snapshot holds beside weights and moments.
type state struct {
	Outcome
	EpochLoss float64 `json:"epoch_loss"` // the sum over this epoch's steps
	BestScore float64 `json:"best_score"`
}

// meanLoss is over this epoch's steps so far.
func (s *state) meanLoss() float64 {
	steps := s.Steps
	if len(s.History) > 0 {
		steps -= s.History[len(s.History)-1].Step
	}
	return s.EpochLoss / float64(steps)
}

// Finetune trains every weight from the start values, and writes the best epoch's to weights as a
// safetensors file. When ctx ends it saves a snapshot and returns the context's error.
func (m *Classifier) Finetune(ctx context.Context, device compute.Device, start Source, training Training, weights io.Writer) (_ Outcome, err error) {
	t, err := m.newTrainer(device, start, training)
	if err != nil {
		return Outcome{}, err
	}
	defer func() {
		// Left to the collector, the best weights would still take memory while the next model trains.
		err, t.best = errors.Join(err, t.Close()), nil
		debug.FreeOSMemory()
	}()
	if err := t.resume(ctx); err != nil {
		return Outcome{}, err
	}
	resumedAt := t.state.Steps
	if err := t.run(ctx); err != nil {
		// After any other error, even one that came with the end of ctx, a step may be half done.
		if errors.Is(err, context.Cause(ctx)) && !errors.Is(err, ErrNotFinite) && t.state.Steps > resumedAt {
			err = errors.Join(err, t.snapshot())
		}
		return Outcome{}, err
	}
	return t.state.Outcome, m.Save(weights, t.bestWeights())
}

func (m *Classifier) newTrainer(device compute.Device, start Source, training Training) (_ *trainer, err error) {
	t := &trainer{Training: training}
	t.steps, t.pauses = t.plan(len(t.Train.Texts))
	t.starts, t.losses = rowStarts(m.graph, t.Train.Texts), make([][]float32, len(t.steps))
	limits := compute.Limits{Longest: max(longest(t.Train.Texts), longest(t.Validation.Texts)), Accumulates: t.Accumulate > 1}
	for _, step := range t.steps {
		for batch := range slices.Chunk(step, t.Batch) {
			size := compute.Size{Texts: len(batch)}
			for _, text := range batch {
				size.Tokens += len(t.Train.Texts[text])
			}
			limits.Train = limits.Train.Max(size)
		}
	}
	t.Network, err = m.open(device, start, limits)
	return t, err
}

func (t *trainer) run(ctx context.Context) error {
	waited, saved := time.Now(), time.Now()
	for len(t.state.History) < len(t.pauses) {
		for end := t.pauses[len(t.state.History)].step; t.state.Steps < end; {
			if ctx.Err() != nil {
				return errors.Join(context.Cause(ctx), t.settle())
			}
			if err := t.step(); err != nil {
				return err
			}
			if t.state.Steps < end && time.Since(waited) < waitEvery {
				continue
			}
			if err := t.settle(); err != nil {
				return err
			}
			t.report(0)
			if waited = time.Now(); waited.Sub(saved) >= t.Snapshots.Every {
				if err := t.snapshot(); err != nil {
					return err
				}
				saved = time.Now()
			}
		}
		if err := t.validate(ctx); err != nil {
			return err
		}
	}
	return nil
}

// step queues the next step's batches.
func (t *trainer) step() error {
	done, classes := t.state.Steps, t.model.Classes()
	var texts [][]int32
	var rows []int
	for _, text := range t.steps[done] {
		texts = append(texts, t.Train.Texts[text])
		for row := t.starts[text]; row < t.starts[text+1]; row++ {
			rows = append(rows, row)
		}
	}
	batches, targets := slices.Collect(slices.Chunk(texts, t.Batch)), t.targets(t.Train, rows, classes)
	t.losses[done] = make([]float32, len(batches))
	t.state.Steps++
	for i, update := range t.updates(done, len(t.steps), len(batches)) {
		t.model.Config.pack(&t.batch, batches[i])
		count := t.model.graph.Rows(t.batch.Size()) * classes
		t.batch.Targets, targets = targets[:count], targets[count:]
		if err := t.net.Train(t.batch, update, &t.losses[done][i]); err != nil {
			return err
		}
	}
	return nil
}

// settle waits for the queued steps and takes in their losses.
func (t *trainer) settle() error {
	if err := t.net.Wait(); err != nil {
		return err
	}
	for ; t.checked < t.state.Steps; t.checked++ {
		for _, loss := range t.losses[t.checked] {
			if notFinite(loss) {
				return fmt.Errorf("the loss at step %d of %d is %v, %w", t.checked+1, len(t.steps), loss, ErrNotFinite)
			}
			t.state.EpochLoss += float64(loss)
		}
	}
	return nil
}

func (t *trainer) report(validated int) {
	if t.Progress != nil {
		epoch := int(math.Ceil(t.pauses[len(t.state.History)].epoch))
		t.Progress(Progress{Step: t.state.Steps, Steps: len(t.steps), Epoch: epoch, Loss: t.state.meanLoss(), Validated: validated})
	}
}

// validate ends an epoch, and keeps its weights if it is the best so far.
func (t *trainer) validate(ctx context.Context) error {
	s := &t.state
	logits, err := t.Logits(ctx, t.Validation.Texts, t.report)
	if err != nil {
		return fmt.Errorf("validating after step %d: %w", s.Steps, err)
	}
	epoch := Epoch{Epoch: t.pauses[len(s.History)].epoch, Step: s.Steps, TrainLoss: s.meanLoss()}
	probabilities := Probabilities(logits, t.model.Classes())
	epoch.ValidationLoss, epoch.ValidationAccuracy = LossAndAccuracy(probabilities, t.Validation.Classes)
	score := epoch.ValidationAccuracy
	if t.Score != nil {
		score = t.Score(probabilities)
	}
	if math.IsNaN(score) || math.IsInf(score, 0) {
		return fmt.Errorf("epoch %.4g cannot be rated: its validation score is %v", epoch.Epoch, score)
	}
	epoch.ValidationScore = score
	s.History, s.EpochLoss = append(s.History, epoch), 0
	if s.BestEpoch > 0 && score <= s.BestScore {
		return nil
	}
	s.BestEpoch, s.BestScore, s.BestLogits = epoch.Epoch, score, logits
	if len(s.History) == len(t.pauses) {
		t.best = nil
		return nil
	}
	return t.keep(t.part(compute.Weights))
}

// LossAndAccuracy gives the mean cross-entropy and the accuracy of the rows that are not Ignored.
func LossAndAccuracy(probabilities [][]float64, truth []int) (loss, accuracy float64) {
	rows := 0.0
	for i, class := range truth {
		if class == Ignored {
			continue
		}
		rows++
		loss -= math.Log(max(probabilities[i][class], math.SmallestNonzeroFloat64))
		if stats.ArgMax(probabilities[i]) == class {
			accuracy++
		}
	}
	return loss / max(rows, 1), accuracy / max(rows, 1)
}

func (t *trainer) keep(weights Source) error {
	for p, matrix := range t.model.graph.Params {
		if p == len(t.best) {
			t.best = append(t.best, make([]float32, matrix.Len()))
		}
		if err := weights(compute.Param(p), t.best[p]); err != nil {
			return err
		}
	}
	return nil
}

func (t *trainer) bestWeights() Source {
	if t.best == nil {
		return t.part(compute.Weights)
	}
	return func(p compute.Param, values []float32) error {
		copy(values, t.best[p])
		return nil
	}
}
