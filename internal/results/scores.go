package results

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	"gonum.org/v1/gonum/stat"

	"github.com/toxpipe/toxpipe/artifacts"
	"github.com/toxpipe/toxpipe/internal/spans"
	"github.com/toxpipe/toxpipe/internal/stats"
)

// Benchmark is one set of labelled rows, and the accuracy of each model that was scored on it.
// For rows with spans, the span F1 stands in for accuracy throughout.
type Benchmark struct {
	Source artifacts.Source
	Metric string // "accuracy" or spans.Metric
	Rows   int    // of the first seed, if they differ by seed
	// Chose says that these rows chose a model's epoch, vote or threshold, so that its accuracy on them is optimistic.
	Chose bool
	// Majority is the accuracy of always giving the commonest label of a model's gold training rows:
	// the highest, where models differ. It is zero, with no Seeds, if toxpipe trained none of the models. With spans
	// it is the F1 of never predicting one.
	Majority Accuracy
	Scores   []Score
}

// Baseline names the benchmark's Majority.
func (b Benchmark) Baseline() string {
	if b.Metric == spans.Metric {
		return "no span"
	}
	return "majority class"
}

// ScoresSpans reports whether a task has scored taggers.
func ScoresSpans(task artifacts.TaskSummary) bool {
	_, evaluated := task.Metrics[spans.Baseline]
	_, validated := task.Metrics["validation_"+spans.Metric]
	return evaluated || validated
}

// headline returns the metric by which a task's models are judged, unless the user names another.
func headline(task artifacts.TaskSummary) string {
	if ScoresSpans(task) {
		return spans.Metric
	}
	return "accuracy"
}

// Score is a model's accuracy on a Benchmark.
type Score struct {
	Model string // the stage or the input that it came from, with its cell: "teacher@lr=1e-5"
	Accuracy
	MacroF1 float64 // the mean over seeds, for a model of three classes or more; otherwise 0
}

// Accuracy is measured once, or once for each seed.
type Accuracy struct {
	Mean  float64
	Seeds int // how many values Mean covers
	// Low and High bound its 95% interval. That of a single value covers the sampling of the rows
	// only, and says nothing of how another seed would do. That of several covers both.
	Low, High float64
	Spread    float64 // the sample standard deviation of several values
}

func newAccuracy(values []float64, rows int) Accuracy {
	a := Accuracy{Seeds: len(values)}
	if a.Mean, a.Low, a.High = stats.MeanShare(values, rows); a.Seeds > 1 {
		a.Spread = stat.StdDev(values, nil)
	}
	return a
}

// measurement says where a stage keeps a model's accuracy.
type measurement struct {
	model, source                     artifacts.Source
	chose                             bool
	rows, accuracy, majority, trained string // the names of metrics
}

func (b *builder) addScore(c cell, m measurement) {
	metric := headline(c.tasks[0])
	if metric == spans.Metric {
		m.accuracy, m.majority = strings.TrimSuffix(m.accuracy, "accuracy")+metric, spans.Baseline
	}
	accuracies, rows := c.values(m.accuracy), int(c.tasks[0].Metrics[m.rows])
	if len(accuracies) == 0 {
		return
	}
	i := slices.IndexFunc(b.Benchmarks, func(known Benchmark) bool { return known.Source == m.source })
	if i < 0 {
		i = len(b.Benchmarks)
		b.Benchmarks = append(b.Benchmarks, Benchmark{Source: m.source, Metric: metric, Rows: rows})
	}
	benchmark := &b.Benchmarks[i]
	benchmark.Chose = benchmark.Chose || m.chose

	// What no seed reaches is measured again beside each seeded model, and counts once.
	if majority := c.values(m.majority); len(majority) > 0 {
		if slices.Min(majority) == slices.Max(majority) {
			majority = majority[:1]
		}
		if own := newAccuracy(majority, rows); benchmark.Majority.Seeds == 0 || own.Mean > benchmark.Majority.Mean {
			benchmark.Majority = own
		}
	}
	at := b.reach(c, m.model, m.source)
	if at.Seed == nil {
		accuracies = accuracies[:1]
	}
	if m.model.Fixed().Seed == nil {
		at.Seed = nil
	}
	for axis, value := range c.tasks[0].Axes {
		if _, named := at.Axes[axis]; !named && c.tunedAlong(axis) {
			at = at.With(axis, value)
		}
	}
	model := at.Qualify(modelName(m.model))
	if !slices.ContainsFunc(benchmark.Scores, func(s Score) bool { return s.Model == model }) {
		score := Score{Model: model, Accuracy: newAccuracy(accuracies, rows)}
		if prefix := strings.TrimSuffix(m.accuracy, "accuracy"); len(metricsUnder(c.tasks[0], prefix+"precision.")) > 2 {
			score.MacroF1 = c.mean(prefix + "macro_f1")
		}
		benchmark.Scores = append(benchmark.Scores, score)
		b.addOverlap(c, model, m)
	}
}

// tunedAlong reports whether an axis changes a cell's own parameters, as a grid over `precision` does.
func (c cell) tunedAlong(axis string) bool {
	rest := artifacts.Coordinates{Axes: maps.Clone(c.tasks[0].Axes)}
	delete(rest.Axes, axis)
	return slices.ContainsFunc(c.Variants, func(v artifacts.Variant) bool {
		return !bytes.Equal(v.Params, c.Params) && rest.Agrees(artifacts.Coordinates{Axes: v.Axes})
	})
}

// reach returns those coordinates of a cell's first task that make a difference to the given sources.
func (b *builder) reach(c cell, sources ...artifacts.Source) (at artifacts.Coordinates) {
	task := c.tasks[0]
	for _, source := range sources {
		from, isStage := b.summary.Feeder(task, source)
		if !isStage && slices.ContainsFunc(c.Variants, func(v artifacts.Variant) bool {
			return !slices.Contains(artifacts.Stage{In: v.In}.Sources(), source)
		}) {
			from.Axes = task.Axes // an input that the stage's own axes choose
		}
		for _, axis := range from.Names() {
			value, _ := from.Value(axis)
			at = at.With(axis, value)
		}
	}
	return at
}
