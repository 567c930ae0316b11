package workers_test

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/toxpipe/toxpipe/pipeline"
	"github.com/toxpipe/toxpipe/workers"
)

func TestRunsTakeTurnsOnOneSlot(t *testing.T) {
	c := newPatientCluster(newRig(t))
	sweep := c.gate("a")
	c.coordinator()
	c.worker(c.config(onCPU))
	c.submit(single, pipeline.Options{Seeds: []uint64{0, 1, 2}}, "only.seeded=true")
	<-sweep.entered
	small := c.submit(single, defaults, "only.word=small")
	c.await(small, "Status:queued")
	sweep.open <- struct{}{}
	<-sweep.entered
	c.wantComputed("a:2 small:1")
}

// testSickWorker has one worker fail each task while the only other one is busy.
func testSickWorker(r *rig, fault error) {
	const sickThreads = 7
	c := newClusterWithPulse(r, time.Second) // after three silent pulses, the busy worker would not be waited for
	held, failed := c.gate("held"), make(chan struct{}, 100)
	c.hooks["a"] = func(_ context.Context, task *workers.Task) error {
		if task.Threads != sickThreads {
			return nil
		}
		failed <- struct{}{}
		return fault
	}
	coordinator := c.coordinator()
	c.worker(c.config(onCPU))
	c.submit(single, defaults, "only.word=held")
	<-held.entered
	sick := c.config(onCPU)
	sick.Slots[0].Threads = sickThreads
	c.worker(sick)
	run := c.submit(single, pipeline.Options{Seeds: []uint64{0, 1, 2, 3, 4, 5}}, "only.seeded=true")
	<-failed
	<-failed
	awaitPage(coordinator, "/metrics", `toxpipe_tasks_waiting{device="cpu"} 6`)
	close(held.open)
	for _, task := range c.finish(run).Tasks {
		if task.Error != "" || task.Attempts > 2 {
			c.Errorf("%s took %d attempts: %s", task.Name(), task.Attempts, task.Error)
		}
	}
}

func TestSickWorkerFailsNoTask(t *testing.T) {
	testSickWorker(newRig(t), errors.New("a bad disk"))
}

func TestAttemptRecordsItsSnapshot(t *testing.T) {
	r := newRig(t)
	r.hooks["a"] = func(_ context.Context, task *workers.Task) error {
		return errors.Join(task.SaveSnapshot(7, func(io.Writer) error { return nil }), pipeline.Mistakef("enough"))
	}
	summary := r.runLocal(single, defaults)
	attempts, err := r.store.Attempts(t.Context(), summary.Run, summary.Tasks[0].ID.Key)
	r.must(err)
	if got := attempts[0].Snapshot; got != 7 {
		t.Errorf("the attempt records step %d, want 7", got)
	}
}

func TestDamagedSummaryIsWorkedOutAgain(t *testing.T) {
	c := newCluster(newRig(t))
	run := c.submit(single, defaults)
	c.must(os.WriteFile(filepath.Join(c.dir, "runs", run.ID, "summary.json"), []byte("{"), 0o666))
	c.coordinator()
	c.worker(c.config(onCPU))
	c.wantTasks(c.finish(run), "succeeded: only=succeeded")
}

func TestCoordinatorThatServesNATSWaitsForItsWorkers(t *testing.T) {
	c := newClusterWithPulse(newRig(t), 2*time.Second)
	held := c.gate("a")
	first, busy := c.coordinator(), c.worker(c.config(onCPU))
	run := c.submit(single, defaults)
	<-held.entered
	first.stop()

	address := strings.TrimPrefix(c.server.URL(), "nats://")
	c.server.Close()
	c.listen(address)
	c.server.Pulse = c.pulse
	c.worker(c.config(onCPU)) // it is idle, and the first to connect
	c.start(func(ctx context.Context, _ *pipeline.Queue) error {
		return pipeline.Coordinate(ctx, c.store, c.server, zap.NewNop())
	})
	awaitPage(process{queue: c.server}, "/metrics", "toxpipe_workers 2")
	awaitPage(busy, "/readyz", "200")
	close(held.open)
	c.client = c.connect()
	c.wantTasks(c.finish(run), "succeeded: only=succeeded")
	c.wantComputed("a:1")
}
