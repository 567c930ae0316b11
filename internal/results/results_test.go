package results

import (
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/toxpipe/toxpipe/artifacts"
)

type (
	ports   = map[string][]artifacts.Source
	metrics = map[string]float64
)

var givesModel = map[string]artifacts.Type{"model": artifacts.Model}

// experiment is self-training under other names, with a third party's model beside it.
var experiment = &artifacts.Run{ID: "r", Stages: []artifacts.Stage{
	{Name: "first", Kind: "finetune", In: ports{"train": {"gold"}, "validation": {"dev"}}, Outputs: givesModel},
	{Name: "guess", Kind: "pseudo-label", In: ports{"model": {"first.model"}}},
	{Name: "second", Kind: "finetune", In: ports{"train": {"gold", "guess.kept"}, "validation": {"dev"}}, Outputs: givesModel},
	{Name: "exam", Kind: "evaluate", In: ports{"models": {"bought", "first.model"}, "rows": {"final"}}},
}}

func done(stage string, seed uint64, m metrics) artifacts.TaskSummary {
	return artifacts.TaskSummary{Stage: stage, Coordinates: artifacts.Coordinates{Seed: &seed}, Status: artifacts.Succeeded, Metrics: m}
}

func summarize(tasks ...artifacts.TaskSummary) Report {
	return Summarize(experiment, &artifacts.Summary{Tasks: tasks})
}

func checkAccuracy(t *testing.T, name string, got, want Accuracy) {
	t.Helper()
	off := max(math.Abs(got.Mean-want.Mean), math.Abs(got.Low-want.Low), math.Abs(got.High-want.High), math.Abs(got.Spread-want.Spread))
	if got.Seeds != want.Seeds || !(off < 1e-4) {
		t.Errorf("%s is %+v, want %+v", name, got, want)
	}
}

func TestAnIntervalCountsTheSeedsWhereThereAreSeveral(t *testing.T) {
	exam := func(seed uint64, accuracy float64) artifacts.TaskSummary {
		return done("exam", seed, metrics{"rows": 100, "bought.accuracy": 0.8, "first.accuracy": accuracy, "first.majority_accuracy": 0.5})
	}
	report := summarize(done("first", 0, nil), done("first", 1, nil), done("first", 2, nil), exam(0, 0.6), exam(1, 0.7), exam(2, 0.8))
	final := report.Benchmarks[0]
	if final.Source != "final" || final.Rows != 100 || final.Chose || final.Scores[0].Model != "bought" || final.Scores[1].Model != "first" {
		t.Fatalf("the benchmark is %+v", final)
	}
	// The intervals are SciPy's binomtest(k, 100).proportion_ci(method="wilson").
	checkAccuracy(t, "the majority", final.Majority, Accuracy{Mean: 0.5, Seeds: 1, Low: 0.4038, High: 0.5962})
	checkAccuracy(t, "the model that no seed reaches", final.Scores[0].Accuracy, Accuracy{Mean: 0.8, Seeds: 1, Low: 0.7112, High: 0.8666})
	// Wilson gives [0.6042, 0.7811], and the t interval reaches 0.2484 either way.
	checkAccuracy(t, "the seeded model", final.Scores[1].Accuracy, Accuracy{Mean: 0.7, Seeds: 3, Spread: 0.1, Low: 0.4337, High: 0.9613})
}

func TestAModelOfAnotherTaskDoesNotLowerTheBaseline(t *testing.T) {
	exam := metrics{"rows": 100, "bought.accuracy": 0.8, "bought.majority_accuracy": 0.3, "first.accuracy": 0.8, "first.majority_accuracy": 0.7}
	if got := summarize(done("first", 0, nil), done("exam", 0, exam)).Benchmarks[0].Majority.Mean; got != 0.7 {
		t.Errorf("the majority class scores %g", got)
	}
}

func TestAPartlyFailedSweep(t *testing.T) {
	teacher := metrics{"validation_rows": 10, "validation_accuracy": 0.9, "gold_rows": 30, "gold.a": 10, "gold.b": 20, "head_classes": 3}
	report := summarize(
		done("first", 4, teacher), done("first", 5, teacher),
		done("guess", 4, metrics{"scored": 50, "kept": 0, "kept.a": 0, "kept.b": 0}),
		done("guess", 5, metrics{"scored": 50, "kept": 12, "kept.a": 2, "kept.b": 10}),
		artifacts.TaskSummary{Stage: "second", Status: artifacts.Failed},
	)
	want := []PseudoLabels{{
		Stage: "guess", Seeds: 2, Empty: 1, Scored: 50, Kept: 6, Gold: 30,
		Classes: []Balance{{"a", 1, 10}, {"b", 5, 20}}, Students: []string{"second"},
	}}
	if !reflect.DeepEqual(report.PseudoLabels, want) {
		t.Errorf("the pseudo-labels are %+v, want %+v", report.PseudoLabels, want)
	}
	if ref := report.Models[0].Ref(); ref != "r/first.model@seed=4" {
		t.Errorf("the model is %s", ref)
	}
	if !reflect.DeepEqual(report.NewHeads, []NewHead{{"first", 3}}) {
		t.Errorf("the new heads are %v", report.NewHeads)
	}
	if dev := report.Benchmarks[0]; !dev.Chose || len(dev.Scores) != 1 {
		t.Errorf("the benchmark is %+v", dev)
	}
}

func TestNotices(t *testing.T) {
	teacher := metrics{"head_classes": 2, "head_kept": 1, "head_paired.0=NOT-HATE": 1, "head_paired.1=HATE": 1, "validation_accuracy": 1, "validation_trained_rows": 0}
	exam := func(seed uint64, seen float64) artifacts.TaskSummary {
		return done("exam", seed, metrics{"rows": 100, "first.accuracy": 1, "first.trained_rows": seen})
	}
	notices := summarize(
		done("first", 0, teacher), done("first", 1, teacher),
		done("guess", 0, metrics{"kept": 5, "kept.0": 1, "kept.1": 4}), done("guess", 1, metrics{"kept": 5, "kept.0": 0, "kept.1": 5}),
		exam(0, 0), exam(1, 1),
	).Notices
	wanted := []string{"by position: 0=NOT-HATE, 1=HATE", "no row of class 0 with seed 1", "first was trained on the text of up to 1 of the 100 rows of final"}
	if !slices.EqualFunc(notices, wanted, strings.Contains) {
		t.Errorf("the notices are %q", notices)
	}
}

func TestRowsThatChoseAThresholdAreScoredAndChecked(t *testing.T) {
	run := &artifacts.Run{Stages: []artifacts.Stage{{Name: "tuned", Kind: "calibrate", Params: []byte(`{"toxic": "bad"}`), In: ports{"model": {"bought"}, "validation": {"dev"}}}}}
	report := Summarize(run, &artifacts.Summary{Tasks: []artifacts.TaskSummary{
		done("tuned", 0, metrics{"validation_rows": 10, "validation_accuracy": 0.9, "validation_trained_rows": 8,
			"threshold": 0.7, "validation_precision.Bad": 1, "validation_recall.Bad": 0.75, "validation_precision.ok": 0.8}),
	}})
	if want := `tuned chose the threshold 0.700, which gives "Bad" a validation precision of 1.000 and a recall of 0.750.`; !slices.Contains(report.Notices, want) {
		t.Errorf("the notices are %q", report.Notices)
	}
	if len(report.Benchmarks) != 1 || !report.Benchmarks[0].Chose || !strings.Contains(strings.Join(report.Notices, " "), "8 of the 10 rows of dev") {
		t.Errorf("%+v", report)
	}
}

func TestEachCellOfAGridOverScoringHasItsRow(t *testing.T) {
	exam := artifacts.Stage{Name: "exam", Kind: "evaluate", In: ports{"models": {"bought"}, "rows": {"final"}}}
	var tasks []artifacts.TaskSummary
	for i, precision := range []string{"auto", "int8"} {
		task := done("exam", 0, metrics{"rows": 100, "bought.accuracy": 0.75 - 0.25*float64(i)})
		task.Coordinates = artifacts.Coordinates{}.With("exam.precision", precision)
		tasks = append(tasks, task)
		exam.Variants = append(exam.Variants, artifacts.Variant{Axes: task.Axes, In: exam.In, Params: []byte(`{"precision":"` + precision + `"}`)})
	}
	got := map[string]float64{}
	for _, score := range Summarize(&artifacts.Run{Stages: []artifacts.Stage{exam}}, &artifacts.Summary{Tasks: tasks}).Benchmarks[0].Scores {
		got[score.Model] = score.Mean
	}
	if want := map[string]float64{"bought@exam.precision=auto": 0.75, "bought@exam.precision=int8": 0.5}; !reflect.DeepEqual(got, want) {
		t.Errorf("the rows are %v, want %v", got, want)
	}
}
