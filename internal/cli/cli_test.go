package cli

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

func TestWrongRequestsExitWithTwo(t *testing.T) {
	newProject(t, "0", "1")
	for line, want := range map[string]string{
		"rnu":                                 "run",
		"run --sedes 1":                       "toxpipe run --help",
		"run --seed 3":                        "did you mean --seeds?",
		"run --set seed=3":                    "write --seeds 3",
		"run --set lr 3e-5":                   "as in lr=VALUE",
		"plan --grid lr 1e-5 2e-5":            "as in lr=VALUE",
		"run --lr 3e-5":                       "--set lr=VALUE",
		"run a.yaml b.yaml":                   `"b.yaml" is one argument too many`,
		"run other.yaml":                      "toxpipe init",
		"run --seeds 3-1":                     "--seeds",
		"run --threads -1":                    "--threads",
		"run --slots 0":                       "--slots",
		"run --device tpu":                    "auto, cpu or cuda",
		"run --device cuda --precision int16": "only on a CPU",
		"run --precision half":                "float32, bfloat16 or int16",
		"run --detach":                        "--nats",
		"run --store dag.yaml":                "is a file",
		"get last/student.model":              "get REF PATH",
		"show":                                "no runs",
		"cat last/split.train --format xml":   "jsonl",
		"predict tiny":                        "fine-tune it first",
		"predict ./nothing":                   "no folder nothing",
		"predict data/test.csv":               "the model comes first",
		"predict tiny nothing.csv":            "nothing.csv",
		"init nothing":                        publishedExample,
		"worker":                              "--nats",
		"coordinator":                         "--listen",
	} {
		got := exits(t, 2, strings.Fields(line)...)
		contains(t, got.stderr, want)
		equal(t, line+" prints", got.stdout, "")
	}
}

func TestEveryCommandHasAnExample(t *testing.T) {
	for _, cmd := range (&app{}).rootCommand().Commands() {
		_, examples, _ := strings.Cut(toxpipe(t, cmd.Name(), "--help"), "Examples:")
		contains(t, examples, "toxpipe "+cmd.Name())
	}
}

func TestFlagsGoAnywhere(t *testing.T) {
	newProject(t, "0", "1")
	t.Setenv("TOXPIPE_STORE", "from-env")
	got := decode[runJSON](t, toxpipe(t, "--json", "--until", "split", "--force", "run", "dag.yaml", "--store", "from-flag"))
	contains(t, toxpipe(t, "runs", "--store", "from-flag"), got.Run+" succeeded 1/1 implicit-toxicity")
	contains(t, exits(t, 2, "show").stderr, "from-env")
}

func TestInitNeverOverwrites(t *testing.T) {
	emptyFolder(t)
	contains(t, exits(t, 2, "run").stderr, "dag.yaml does not exist", "toxpipe init")
	toxpipe(t, "init")
	equal(t, "dag.yaml", read(t, "dag.yaml"), string(publishedDAG))
	write(t, "dag.yaml", "mine")
	exits(t, 2, "init")
	equal(t, "dag.yaml", read(t, "dag.yaml"), "mine")
}

func TestTheSummarysCommandsWorkInAShell(t *testing.T) {
	newProject(t, "0", "1")
	summary := toxpipe(t, "run", "--store", "my 'own' $store")
	self, err := os.Executable()
	check(t, err)
	commands := regexp.MustCompile(`(?m)^  toxpipe .*`).FindAllString(summary, -1)
	shell := exec.CommandContext(t.Context(), "sh", "-ec", `toxpipe() { "$0" "$@"; }`+"\n"+strings.Join(commands, "\n"), self)
	shell.Env, shell.Stdin = append(os.Environ(), asCommand+"=1"), strings.NewReader("you idiot so fool\n")
	printed, err := shell.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, printed)
	}
	contains(t, string(printed), "you idiot so fool,0,")
	equal(t, "submission", read(t, "submission.txt"), strings.Repeat("0\n0\n1\n", 4))
	contains(t, read(t, "student-model/config.json"), "bert")
}

func TestGetDestroysNothing(t *testing.T) {
	newProject(t, "0", "1")
	run(t, "--set", "epochs=1")
	write(t, "notes.txt", "mine")
	write(t, "full/config.json", "mine")
	check(t, os.Symlink("absent", "link"))
	for _, ref := range []string{"last/student.model", "last/split.train", "last/submission.submission"} {
		for _, path := range []string{"notes.txt", "full", "link", "."} {
			contains(t, exits(t, 2, "get", ref, path).stderr, "left as it is")
		}
	}
	equal(t, "the old files", read(t, "notes.txt")+read(t, "full/config.json"), "minemine")

	check(t, os.Mkdir("empty", 0o777))
	toxpipe(t, "get", "last/student.model", "empty")
	equal(t, "the copied model", toxpipe(t, "predict", "empty", "data/test.csv"), toxpipe(t, "predict", "last/student.model", "data/test.csv"))
	toxpipe(t, "get", "last/split.train", "new/train.csv")
	equal(t, "a table as CSV", read(t, "new/train.csv"), toxpipe(t, "cat", "last/split.train"))

	for _, line := range []string{"a.xlsx", "a.parquet", "a.TSV", "a.csv.gz", "a.txt", "a.xlsx --format excel", "a.csv --format xml"} {
		args := strings.Fields("get last/split.train " + line)
		contains(t, exits(t, 2, args...).stderr, "jsonl")
		if _, err := os.Stat(args[2]); err == nil {
			t.Errorf("%s was written", line)
		}
	}
	contains(t, exits(t, 2, "get", "last/student.model", "m", "--format", "csv").stderr, "leave out --format")

	toxpipe(t, "get", "last/split.train", "train.arrow")
	listed := decode[[]struct{ Ref, Digest string }](t, toxpipe(t, "ls", "--json"))
	equal(t, "outputs", len(listed), 15)
	equal(t, listed[0].Ref, listed[0].Digest, fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(read(t, "train.arrow")))))
	contains(t, exits(t, 2, "cat", "last/student.model").stderr, "toxpipe get")
}

func TestPredict(t *testing.T) {
	newProject(t, "rude", "kind")
	run(t)
	const model = "last/student.model"

	t.Run("agrees with the predict stage", func(t *testing.T) {
		equal(t, "rows", toxpipe(t, "predict", model, "data/hidden_test.csv"), toxpipe(t, "cat", "last/submission.predictions"))
	})

	t.Run("keeps columns and order over many batches", func(t *testing.T) {
		const rows = 2*batchRows + 7
		labels := []string{"rude", "kind"}
		var input strings.Builder
		input.WriteString("id\ttweet\n")
		for i := range rows {
			fmt.Fprintf(&input, "%05d\t%s\n", i, posts[i%2][0])
		}
		write(t, "many.tsv", input.String())
		fromFile := toxpipe(t, "predict", model, "many.tsv", "--text", "tweet")
		if invoke(t.Context(), input.String(), "predict", model, "--text", "tweet").stdout != fromFile {
			t.Error("a pipe and a file give different rows")
		}
		got := parseCSV(t, fromFile)
		equal(t, "header", got[0], []string{"id", "tweet", "prediction", "p_kind", "p_rude"})
		equal(t, "rows", len(got)-1, rows)
		for i, row := range got[1:] {
			rude, err := strconv.ParseFloat(row[4], 64)
			check(t, err)
			if row[0] != fmt.Sprintf("%05d", i) || row[1] != posts[i%2][0] || row[2] != labels[i%2] || (rude > 0.5) != (i%2 == 0) {
				t.Fatalf("row %d is %v", i, row)
			}
		}
	})

	for name, exchange := range map[string][2]string{
		"lines": {"you idiot so fool\n", "so thanks you lovely\n"},
		"csv":   {"id,text\n1,you idiot so fool\n", "2,so thanks you lovely\n"},
		"jsonl": {`{"text": "you idiot so fool"}` + "\n", `{"text": "so thanks you lovely"}` + "\n"},
	} {
		t.Run("answers "+name+" before the input ends", func(t *testing.T) {
			stdin, typing := io.Pipe()
			defer typing.Close()
			predict := start(t, stdin, "predict", model, "--json")
			for i, label := range []string{"rude", "kind"} {
				_, err := io.WriteString(typing, exchange[i])
				check(t, err)
				predict.await(t, `"prediction":"`+label)
			}
			predict.interrupt()
			equal(t, "exit status", predict.wait(), 130)
		})
	}

	t.Run("gives an empty post its row", func(t *testing.T) {
		for name, content := range map[string]string{"a.csv": "text,id\nfool,1\n,2\nthanks,3\n", "a.txt": "fool\n\nthanks\n"} {
			write(t, name, content)
			var texts []string
			for _, row := range parseCSV(t, toxpipe(t, "predict", model, name))[1:] {
				texts = append(texts, row[0])
			}
			equal(t, name, texts, []string{"fool", "", "thanks"})
		}
	})

	t.Run("names the flag for another column", func(t *testing.T) {
		write(t, "tweets.csv", "id,words\n1,hello\n")
		contains(t, exits(t, 2, "predict", model, "tweets.csv").stderr, "tweets.csv:1:", "--text")
	})

	t.Run("tells a header from a post", func(t *testing.T) {
		got := parseCSV(t, invoke(t.Context(), "call, text, whatever\nyou there\n", "predict", model).stdout)
		equal(t, "posts", []string{got[1][0], got[2][0]}, []string{"call, text, whatever", "you there"})
		contains(t, invoke(t.Context(), "id,comment\n1,you idiot\n", "predict", model).stderr, "each line for a post", "--input-format csv")
		equal(t, "notes", invoke(t.Context(), "a\n", "predict", model, "--input-format", "lines").stderr, "")
		write(t, "header.csv", "id,text\n")
		equal(t, "a header alone", toxpipe(t, "predict", model, "header.csv"), "id,text,prediction,p_kind,p_rude\n")
	})

	t.Run("has nothing to say to no input", func(t *testing.T) {
		equal(t, "output", toxpipe(t, "predict", model), "")
	})

	t.Run("names the line of a bad row", func(t *testing.T) {
		got := invoke(t.Context(), "id,text\n1,fine\n2,too,many\n", "predict", model)
		equal(t, "exit status", got.status, 2)
		contains(t, got.stderr, "standard input:3:")
		contains(t, got.stdout, "1,fine,")
	})
}

func TestHostileTextStaysText(t *testing.T) {
	newProject(t, "0", "1")
	const escape, formula = "\x1b]0;title\x07 \u202e idiot", "=1+1 $(date) {models[0]}"
	write(t, "data/hidden_test.csv", "text\n"+escape+"\n"+formula+"\n")
	write(t, "dag.yaml", strings.Replace(read(t, "dag.yaml"), "name: implicit-toxicity", `name: "a\e[2Jb"`, 1))
	const ref = "last/submission.predictions"
	shown := toxpipe(t, "run", "--set", "epochs=1") + toxpipe(t, "runs") +
		toxpipe(t, "cat", ref, "--format", "table") + toxpipe(t, "cat", ref, "--json") +
		toxpipe(t, "predict", "last/student.model", "data/hidden_test.csv", "--format", "table") +
		exits(t, 2, "show", escape).stderr + exits(t, 2, "run", escape).stderr + exits(t, 2, "--"+escape).stderr
	if strings.ContainsAny(shown, "\x1b\x07\u202e") {
		t.Errorf("a control character was printed:\n%q", shown)
	}
	exact := parseCSV(t, toxpipe(t, "cat", ref, "--format", "csv"))
	equal(t, "csv", []string{exact[1][0], exact[2][0]}, []string{escape, formula})
	contains(t, toxpipe(t, "cat", ref, "--format", "excel"), "'"+formula)

	for _, args := range [][]string{{"cat", ref}, {"predict", "last/student.model", "data/hidden_test.csv"}, {"get", ref, "safe.csv"}} {
		got := exits(t, 0, args...)
		if args[0] == "get" {
			got.stdout = read(t, "safe.csv")
		}
		equal(t, args[0]+" by default", parseCSV(t, got.stdout)[2][0], "'"+formula)
		equal(t, args[0]+"'s notes", strings.Count(got.stderr, "1 cell that a spreadsheet could run as a formula; --format csv is exact"), 1)
	}
	equal(t, "notes", exits(t, 0, "get", ref, "exact.txt", "--format", "csv").stderr, "")
	equal(t, "an exact copy", parseCSV(t, read(t, "exact.txt")), exact)
}
