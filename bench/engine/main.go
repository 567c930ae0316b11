// Engine times fine-tuning steps and scoring through the code that the stages call, and prints one
// JSON line with the fields of the GPU peer. With -each-step it serves bench/speed.py instead.
//
//	go run ./bench/engine -model FacebookAI/roberta-base -table train.csv
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"slices"
	"syscall"
	"time"

	"github.com/toxpipe/toxpipe/internal/compute"
	"github.com/toxpipe/toxpipe/internal/hub"
	"github.com/toxpipe/toxpipe/internal/model"
	"github.com/toxpipe/toxpipe/internal/nn"
	"github.com/toxpipe/toxpipe/internal/nn/checkpoint"
	"github.com/toxpipe/toxpipe/internal/table"
	"github.com/toxpipe/toxpipe/internal/tokenizer"
)

var (
	modelName = flag.String("model", "FacebookAI/roberta-base", "a hub name or a folder; the weights are random unless the folder has some")
	trainFile = flag.String("table", "", "labelled posts to train on")
	scoreFile = flag.String("score", "", "posts to score; default 512 of the labelled ones")
	kind      = flag.String("device", "cpu", "cpu or cuda")
	precision = flag.String("precision", "", "float32, bfloat16 or int16; default the fastest")
	head      = flag.String("head", "standard", "the kind of head; under token, each token has its post's class")
	threads   = flag.Int("threads", runtime.GOMAXPROCS(0), "CPU threads")
	batch     = flag.Int("batch", 16, "posts in a step")
	maxTokens = flag.Int("max-tokens", 96, "where posts are cut")
	steps     = flag.Int("steps", 20, "timed steps")
	warmup    = flag.Int("warmup", 3, "steps before the timed ones")
	warmScore = flag.Bool("warm-scoring", false, "score the labelled posts before the timed ones, as the GPU peer does")
	eachStep  = flag.Bool("each-step", false, "print each step's seconds and token ids as a JSON line, and score nothing")
	best      = flag.Bool("best", false, "print the default precision, and time nothing")
	profile   = flag.String("cpuprofile", "", "a file for Go's CPU profile")
)

type figures struct {
	Mode          string  `json:"mode"`
	Profile       string  `json:"profile"`
	StepSeconds   float64 `json:"step_s"`
	PostsASecond  float64 `json:"score_posts_per_s"`
	TokensPerPost float64 `json:"tokens_per_post"`
	PeakGB        float64 `json:"peak_gb"`
}

func main() {
	flag.Parse()
	hardware := must(model.FindHardware(*kind))[0]
	if *best {
		fmt.Println(hardware.Precisions[0])
		return
	}
	if *profile != "" {
		check(pprof.StartCPUProfile(must(os.Create(*profile))))
		defer pprof.StopCPUProfile()
	}
	ctx, dir := context.Background(), *modelName
	if _, err := os.Stat(dir); err != nil {
		dir = must(must(hub.FromEnv()).Fetch(ctx, dir, hub.Options{})).Dir
	}
	device := must(hardware.Open(compute.Precision(*precision), *threads))
	defer device.Close()
	words := must(tokenizer.Load(dir))
	texts, classes, labels := shuffled(*trainFile)
	config := must(nn.ParseConfig(must(os.ReadFile(filepath.Join(dir, "config.json")))))
	classifier := nn.NewClassifier(config, must(nn.Head{Kind: nn.HeadKind(*head)}.Fit(config, *maxTokens)), labels)
	values := weights(classifier, dir)

	f := figures{Mode: "toxpipe", Profile: device.Profile().String()}
	ids := words.EncodeAll(texts, *maxTokens, *threads)
	for _, text := range ids {
		f.TokensPerPost += float64(len(text)) / float64(len(ids))
	}
	examples := func(count int) (e nn.Examples) {
		for i := range count {
			text := ids[i%len(ids)]
			rows := classifier.Graph().Rows(compute.Size{Texts: 1, Tokens: len(text)})
			e.Texts, e.Classes = append(e.Texts, text), append(e.Classes, slices.Repeat([]int{classes[i%len(ids)]}, rows)...)
		}
		return e
	}
	timer := &stepTimer{Device: device, warmup: *warmup, last: *warmup + *steps}
	if *eachStep {
		timer.each = json.NewEncoder(os.Stdout)
	}
	must(classifier.Finetune(ctx, timer, values, nn.Training{
		Recipe: nn.Recipe{Epochs: 1, Batch: *batch, Rate: 2e-5, WeightDecay: 0.01, Warmup: 0.1},
		Train:  examples((*warmup + *steps) * *batch), Validation: examples(1),
	}, io.Discard))
	if *eachStep {
		return
	}
	f.StepSeconds = timer.elapsed.Seconds() / float64(*steps)

	posts := texts[:min(512, len(texts))]
	if *scoreFile != "" {
		posts = must(load(*scoreFile, false).Strings(table.TextColumn))
	}
	network := must(classifier.Open(device, values, *maxTokens))
	defer network.Close()
	if *warmScore {
		must(network.Logits(ctx, ids, func(int) {}))
	}
	start := time.Now()
	must(network.Logits(ctx, words.EncodeAll(posts, *maxTokens, *threads), func(int) {}))
	f.PostsASecond = float64(len(posts)) / time.Since(start).Seconds()

	f.PeakGB = peakGB()
	check(json.NewEncoder(os.Stdout).Encode(f))
}

func load(path string, labelled bool) *table.File {
	file := must(table.Open(path))
	defer file.Close()
	return must(table.Load(path, file, table.Options{Labelled: labelled}))
}

func shuffled(path string) (texts []string, classes []int, labels int) {
	file := load(path, true)
	rows := file.Take(rand.New(rand.NewPCG(0, 0)).Perm(file.Len()))
	names, classes := table.Classify(must(rows.Strings(table.LabelColumn)))
	return must(rows.Strings(table.TextColumn)), classes, len(names)
}

// weights are the folder's, or random if it has none.
func weights(classifier *nn.Classifier, dir string) nn.Source {
	if _, err := checkpoint.Files(dir); err != nil {
		return classifier.Untrained(0)
	}
	return must(classifier.Pretrained(must(checkpoint.Open(dir)), nil, 0))
}

func peakGB() float64 {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	if runtime.GOOS == "darwin" {
		return float64(usage.Maxrss) / 1e9
	}
	return float64(usage.Maxrss) / 1e6
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
