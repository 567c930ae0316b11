//go:build integration

package workers_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/toxpipe/toxpipe/artifacts"
	"github.com/toxpipe/toxpipe/internal/miniotest"
	"github.com/toxpipe/toxpipe/pipeline"
	"github.com/toxpipe/toxpipe/workers"
)

func TestSweepOnS3(t *testing.T) { testSweep(newCluster(newRigAt(t, miniotest.Start(t)))) }

func TestWorkerWithAFullDiskFailsNoTaskOnS3(t *testing.T) {
	testSickWorker(newRigAt(t, miniotest.Start(t)), syscall.ENOSPC)
}

func TestOutageHoldsUpNeitherTrainingNorAStop(t *testing.T) {
	bucket := miniotest.Start(t)
	var down atomic.Bool
	miniotest.Intercept(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if down.Load() {
			miniotest.Cut()
		}
		server.ServeHTTP(w, r)
	})
	c := newCluster(newRigAt(t, bucket))
	trained := make(chan error, 1)
	c.hooks["a"] = func(_ context.Context, task *workers.Task) error {
		down.Store(true)
		empty := func(io.Writer) error { return nil }
		trained <- errors.Join(task.SaveSnapshot(1, empty), task.SaveSnapshot(2, empty), task.SaveSnapshot(3, empty))
		return nil
	}
	patient, err := artifacts.Open(t.Context(), bucket, artifacts.Options{CacheDir: t.TempDir(), Patience: time.Hour})
	c.must(err)
	c.submit(single, defaults)
	c.coordinator()
	worker := c.start(func(ctx context.Context, q *pipeline.Queue) error {
		return workers.Serve(ctx, patient, q, c.config(onCPU))
	})
	c.must(<-trained)
	worker.stop()
}

func TestS3ThatIsDownOrFull(t *testing.T) {
	bucket := miniotest.Start(t)
	var down, full atomic.Bool
	miniotest.Intercept(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		switch {
		case down.Load():
			miniotest.Cut()
		case full.Load() && r.Method == http.MethodPut:
			miniotest.Full(w)
		default:
			server.ServeHTTP(w, r)
		}
	})
	c := newClusterWithPulse(newRigAt(t, bucket), 200*time.Millisecond)
	c.hooks["down"] = func(context.Context, *workers.Task) error { down.Store(true); return nil }
	c.hooks["full"] = func(context.Context, *workers.Task) error { full.Store(c.opened.Load() == 1); return nil }
	patient, err := artifacts.Open(t.Context(), bucket, artifacts.Options{CacheDir: t.TempDir(), Patience: time.Hour})
	c.must(err)
	coordinator := c.coordinator()
	c.start(func(ctx context.Context, q *pipeline.Queue) error {
		return workers.Serve(ctx, patient, q, c.config(onCPU))
	})

	awaitPage(coordinator, "/readyz", "200")
	run := c.submit(single, defaults, "only.word=down")
	awaitPage(coordinator, "/readyz", "503")
	down.Store(false)
	c.wantTasks(c.finish(run), "succeeded: only=succeeded")
	c.wantComputed("down:1")

	run = c.submit(single, defaults, "only.word=full")
	_, err = c.client.Follow(t.Context(), c.store, run, func(pipeline.Event) {})
	c.wantIn(fmt.Sprint(err), "is full; make room")
	full.Store(false)
	awaitPage(coordinator, "/readyz", "200")
	c.wantTasks(c.finish(c.submit(single, defaults, "only.word=full")), "succeeded: only=succeeded")
	summary := c.finish(run)
	c.wantTasks(summary, "failed: only=failed")
	c.wantIn(summary.Tasks[0].Error, "is full; make room")
}
