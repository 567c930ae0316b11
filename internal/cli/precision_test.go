package cli

import (
	"math"
	"slices"
	"strconv"
	"testing"
)

func TestInt8ScoresButDoesNotTrain(t *testing.T) {
	newProject(t, "0", "1")
	contains(t, exits(t, 2, "run", "--precision", "int8").stderr, "int8 is for scoring only")
	contains(t, exits(t, 2, "run", "--set", "pseudo.precision=int8", "--set", "pseudo.runtime=onnx").stderr, `the stage "pseudo"`, "not by ONNX Runtime")
	contains(t, exits(t, 2, "predict", "tiny", "--precision", "int8", "--device", "cuda").stderr, "only on a CPU")

	run(t, "--device", "cpu", "--until", "pseudo", "--set", "pseudo.precision=int8")
	contains(t, toxpipe(t, "show", "last/pseudo.scores"), "cpu/int8/")
	contains(t, toxpipe(t, "verify", "--rerun"), "was reproduced")
	probabilities := func(args ...string) (column []float64) {
		rows := parseCSV(t, toxpipe(t, append(args, "--format", "csv")...))
		for _, row := range rows[1:] {
			p, err := strconv.ParseFloat(row[slices.Index(rows[0], "p_1")], 64)
			check(t, err)
			column = append(column, p)
		}
		return column
	}
	toxpipe(t, "get", "last/pseudo.scores", "scores.csv")
	posts := ""
	for _, row := range parseCSV(t, read(t, "scores.csv"))[1:] {
		posts += row[0] + "\n"
	}
	write(t, "posts.txt", posts)
	rounded := probabilities("predict", "last/teacher.model", "posts.txt", "--precision", "int8")
	equal(t, "the stage's probabilities", probabilities("cat", "last/pseudo.scores"), rounded)
	exact := probabilities("predict", "last/teacher.model", "posts.txt", "--precision", "float32", "--device", "cpu")
	if slices.Equal(rounded, exact) || !slices.EqualFunc(rounded, exact, func(a, b float64) bool { return math.Abs(a-b) < 0.02 }) {
		t.Errorf("int8 gives %v, which should be near %v and not the same", rounded, exact)
	}
}

func TestInstructionSetCap(t *testing.T) {
	newProject(t, "0", "1")
	t.Setenv("TOXPIPE_CPU", "avx3")
	contains(t, exits(t, 2, "plan", "--device", "cpu").stderr, "avx3", "not an instruction set")
	t.Setenv("TOXPIPE_CPU", "go")
	contains(t, exits(t, 2, "plan", "--precision", "int16").stderr, "TOXPIPE_CPU=go", "only in float32")
}
