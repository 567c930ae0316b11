package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/toxpipe/toxpipe/artifacts"
	"github.com/toxpipe/toxpipe/internal/model"
	"github.com/toxpipe/toxpipe/internal/results"
	"github.com/toxpipe/toxpipe/pipeline"
	"github.com/toxpipe/toxpipe/workers"
)

// rerun computes a run again in an empty store of its own, where nothing can come from the cache.
func (a *app) rerun(ctx context.Context, name string, hardware hardwareFlags) error {
	original, err := a.findRun(ctx, name)
	if err != nil {
		return err
	}
	slots, err := slotsToRerun(ctx, original, hardware)
	if err != nil {
		return err
	}
	dir, remove, err := original.store.Scratch()
	if err != nil {
		return err
	}
	defer remove()
	record := *original.Run
	record.Created = time.Now().UTC()
	record.ID = artifacts.NewRunID(record.Created)
	job := &preparedRun{storedRun: storedRun{Run: &record}, worker: hardware.workerConfig(slots)}
	if job.store, err = artifacts.Open(ctx, dir, artifacts.Options{}); err != nil {
		return err
	}
	if err := copyInputs(ctx, original, job.store); err != nil {
		return err
	}
	if job.summary, err = a.follow(ctx, job); err != nil {
		return err
	}
	if i := slices.IndexFunc(job.summary.Tasks, func(t artifacts.TaskSummary) bool { return t.Status == artifacts.Failed }); i >= 0 {
		return fmt.Errorf("in the rerun, %s failed: %s", job.summary.Tasks[i].Name(), job.summary.Tasks[i].Error)
	} else if job.summary.Status != artifacts.Succeeded {
		return fmt.Errorf("the rerun %s", outcome(job.summary.Status))
	}
	return a.printRerun(results.DiffRuns(original.Run, original.summary, job.Run, job.summary))
}

func (a *app) printRerun(diff results.Diff) error {
	all := results.Counted(len(diff.SameOutputs)+len(diff.DifferentOutputs), "output")
	text := fmt.Sprintf("Run %s was reproduced: %s have the same bytes.", diff.A, all)
	var verdict error
	if len(diff.DifferentOutputs) > 0 {
		text = "These outputs came out differently; the first is the likeliest cause:\n  " + strings.Join(diff.DifferentOutputs, "\n  ")
		verdict = fmt.Errorf("run %s was not reproduced: the rerun changed %s of %s", diff.A, results.Whole(len(diff.DifferentOutputs)), all)
	}
	result := map[string]any{"run": diff.A, "reproduced": verdict == nil, "same": diff.SameOutputs, "different": diff.DifferentOutputs}
	return cmp.Or(a.printResult(result, text), verdict)
}

// slotsToRerun returns this machine's slots, if it can be expected to give a run's bytes.
func slotsToRerun(ctx context.Context, run storedRun, hardware hardwareFlags) ([]workers.Slot, error) {
	if status := run.summary.Status; status != artifacts.Succeeded {
		return nil, pipeline.Mistakef("run %s %s; only one that succeeded can be rerun", run.ID, outcome(status))
	}
	for _, stage := range run.Stages {
		if kind, known := workers.Kinds[stage.Kind]; !known || kind.Spec().Version != stage.Version {
			return nil, pipeline.Mistakef("%s needs version %d of %s, which this toxpipe lacks; rerun with toxpipe %s",
				stage.Name, stage.Version, stage.Kind, run.Build)
		}
	}
	hardware.device, hardware.precision = run.Device, run.Precision
	slots, err := hardware.localSlots()
	if err != nil {
		return nil, fmt.Errorf("run %s was computed on %s: %w", run.ID, run.Label(), err)
	}
	device, err := slots[0].Open(run.Target)
	if err != nil {
		return nil, err
	}
	defer device.Close()
	here := []string{device.Profile().String()}
	if inInt8, err := model.InInt8(device); err == nil { // a stage may score in it
		here = append(here, inInt8.Profile().String())
	}
	for _, task := range run.summary.Tasks {
		m, err := run.store.Manifest(ctx, task.ID)
		if err != nil {
			return nil, fmt.Errorf("the manifest of %s: %w", task.Name(), err)
		}
		if m.Profile != "" && !slices.Contains(here, m.Profile) {
			return nil, pipeline.Mistakef("%s was computed on %s and this machine has %s, which rounds differently; "+
				"rerun it on hardware of that kind, or give TOXPIPE_CPU that instruction set if this processor has it",
				task.Name(), m.Profile, here[0])
		}
	}
	return slots, nil
}

func copyInputs(ctx context.Context, run storedRun, to *artifacts.Store) error {
	for name, in := range run.Inputs {
		for _, blob := range in.Blobs {
			content, err := run.store.OpenBlob(ctx, blob)
			if err == nil {
				_, err = to.Add(ctx, content)
				err = cmp.Or(err, content.Close())
			}
			if err != nil {
				return fmt.Errorf("input %q: %w", name, err)
			}
		}
	}
	return nil
}
