package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/toxpipe/toxpipe/internal/model"
	"github.com/toxpipe/toxpipe/internal/results"
	"github.com/toxpipe/toxpipe/internal/sample"
	"github.com/toxpipe/toxpipe/internal/table"
	"github.com/toxpipe/toxpipe/pipeline"
	"github.com/toxpipe/toxpipe/workers"
)

const demoModel = "sentence-transformers/all-MiniLM-L6-v2"

// The demo's settings were chosen on the sample's validation split alone.
var (
	pretrainedSettings = []string{"model=" + demoModel, "lr=1e-4"}
	offlineSettings    = []string{"epochs=10", "lr=1e-3"}
)

func (a *app) demoCommand() *cobra.Command {
	var flags runFlags
	var offline bool
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Run the whole pipeline on a bundled sample",
		Long: `Run the published dag.yaml on a small model-written sample. The first time, this
downloads ` + demoModel + ` (91 MB).`,
		Example: `  toxpipe demo
  toxpipe demo --offline --seeds 0-4`,
		Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			job, err := a.prepareDemo(cmd.Context(), flags, offline)
			if err != nil {
				return err
			}
			defer job.close()
			return a.execute(cmd.Context(), job, false)
		},
	}
	cmd.Flags().BoolVar(&offline, "offline", false, "download nothing: train a tiny encoder from scratch")
	flags.declare(cmd)
	return cmd
}

func (a *app) prepareDemo(ctx context.Context, flags runFlags, offline bool) (*preparedRun, error) {
	dir, err := os.MkdirTemp("", "toxpipe-demo-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	if err := os.CopyFS(dir, sample.Files); err != nil {
		return nil, err
	}
	settings := pretrainedSettings
	if offline {
		folder := filepath.Join(dir, "untrained")
		if err := writeOfflineModel(folder); err != nil {
			return nil, err
		}
		settings = append([]string{"model=" + folder}, offlineSettings...)
	}
	dag, err := pipeline.Parse(defaultDAG, a.DAG, slices.Concat([]string{"data=" + dir}, settings, flags.sets), workers.Kinds, flags.grids...)
	if err != nil {
		return nil, err
	}
	dag.Name = results.DemoName
	job, err := a.prepare(ctx, dag, flags)
	// The tables are bundled, so a mistake among the inputs is the model's.
	if !offline && errors.As(err, new(importError)) && pipeline.IsMistake(err) {
		err = fmt.Errorf("%w\nWithout the hub, try: %s", err, a.commandLine("demo", "--offline"))
	}
	return job, err
}

// writeOfflineModel takes its vocabulary from the posts that may be trained on.
func writeOfflineModel(folder string) error {
	var texts []string
	for _, name := range []string{"train.csv", "unlabeled.csv"} {
		content, err := fs.ReadFile(sample.Files, name)
		if err != nil {
			return err
		}
		rows, err := table.Load(name, bytes.NewReader(content), table.Options{})
		if err != nil {
			return err
		}
		posts, err := rows.Strings(table.TextColumn)
		if err != nil {
			return err
		}
		texts = append(texts, posts...)
	}
	if err := os.Mkdir(folder, 0o777); err != nil {
		return err
	}
	return model.WriteUntrained(folder, texts)
}
