package workers_test

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/toxpipe/toxpipe/artifacts"
	"github.com/toxpipe/toxpipe/pipeline"
	"github.com/toxpipe/toxpipe/workers"
)

// cards configures a worker with a slot on each of the named cards, which have 40 GB.
func (c *cluster) cards(names ...string) workers.Config {
	config := c.config(slices.Repeat([]artifacts.Target{onGPU}, len(names))...)
	for i, name := range names {
		config.Slots[i].Name, config.Slots[i].GPU = name, artifacts.GPU{Model: name, Memory: 40e9}
	}
	return config
}

// busy waits until so many slots have a task, and returns their names in order.
func (c *cluster) busy(count int) string {
	for {
		live, err := c.client.Workers(c.Context())
		c.must(err)
		var names []string
		for _, w := range live {
			for _, slot := range w.Slots {
				if slot.Task != nil {
					names = append(names, slot.Name)
				}
			}
		}
		if len(names) >= count {
			return fmt.Sprint(slices.Sorted(slices.Values(names)))
		}
	}
}

// awaitPage polls a service's monitor until the status and body of a page contain text.
func awaitPage(p process, path, text string) {
	for monitor := p.queue.Monitor(); ; time.Sleep(p.queue.Pulse / 10) {
		page := httptest.NewRecorder()
		monitor.ServeHTTP(page, httptest.NewRequest(http.MethodGet, path, nil))
		if strings.Contains(fmt.Sprint(page.Code, " ", page.Body), text) {
			return
		}
	}
}

func TestTasksSpreadOverCardsBeforeSharingOne(t *testing.T) {
	c := newPatientCluster(newRig(t))
	c.gate("a")
	c.worker(c.cards("A", "A", "B", "B"))
	c.worker(c.cards("C", "C"))
	awaitPage(c.coordinator(), "/metrics", `toxpipe_slots{device="cuda"} 6`)
	c.submit(single, pipeline.Options{Target: onGPU, Seeds: []uint64{0, 1, 2}}, "only.seeded=true")
	c.wantIn(c.busy(3), "[A B C]")
}

func TestRunGetsTheCardThatItAsksFor(t *testing.T) {
	c := newCluster(newRig(t))
	c.gate("b")
	c.coordinator()
	c.worker(c.cards("NVIDIA A100-SXM4", "NVIDIA A10"))
	ask := func(gpu artifacts.GPU, seed uint64) *artifacts.Run {
		run := c.prepare(chain, pipeline.Options{Target: onGPU, Seeds: []uint64{seed}})
		run.GPU = gpu
		_, err := c.client.Submit(t.Context(), c.store, run)
		c.must(err)
		return run
	}
	c.await(ask(artifacts.GPU{Memory: 80e9}, 0), "a cuda/bfloat16 slot on a GPU with 80 GB")
	c.await(ask(artifacts.GPU{Model: "a10", Memory: 40e9}, 1), "Status:running")
	c.wantIn(c.busy(1), "[NVIDIA A10]")
}

func TestStalledTaskGoesToAnotherWorker(t *testing.T) {
	c := newClusterWithPulse(newRig(t), 100*time.Millisecond)
	var calls atomic.Int32
	c.hooks["a"] = func(_ context.Context, task *workers.Task) error {
		for first := calls.Add(1) == 1; first; { // stuck at one step, and deaf to its context
			task.Progress(pipeline.Progress{Phase: "training", Done: 1, Total: 2})
			time.Sleep(c.pulse)
		}
		return nil
	}
	c.coordinator()
	run := c.submit(single, defaults)
	config := c.config(onCPU)
	config.StallAfter = 3 * c.pulse
	c.wantIn(fmt.Sprint(workers.Serve(t.Context(), c.store, c.connect(), config)), "only made no progress for 300ms")

	c.worker(c.config(onCPU))
	summary := c.finish(run)
	c.wantTasks(summary, "succeeded: only=succeeded")
	attempts, err := c.store.Attempts(t.Context(), run.ID, summary.Tasks[0].ID.Key)
	c.must(err)
	c.wantIn(string(attempts[0].Outcome), "lost")
}

func TestSlowDownloadKeepsItsHeartbeatsAndIsNoStall(t *testing.T) {
	c := newClusterWithPulse(newRig(t), 100*time.Millisecond)
	spy, err := nats.Connect(c.server.URL(), nats.Token("token"))
	c.must(err)
	defer spy.Close()
	acks, err := spy.SubscribeSync("$JS.ACK.>")
	c.must(err)
	c.must(spy.Flush())

	run, input := c.submit(single, defaults), c.blobPath("p")
	c.must(os.Rename(input, input+".real"))
	c.must(syscall.Mkfifo(input, 0o666))
	c.coordinator()
	config := c.config(onCPU)
	config.StallAfter = 8 * c.pulse
	c.worker(config)
	pipe, err := os.OpenFile(input, os.O_WRONLY, 0)
	c.must(err)
	for range 10 {
		ack, err := acks.NextMsgWithContext(t.Context())
		c.must(err)
		c.wantIn(string(ack.Data), "+WPI")
	}
	c.must(os.Rename(input+".real", input))
	_, err = io.WriteString(pipe, "p")
	c.must(err)
	c.must(pipe.Close())
	c.wantTasks(c.finish(run), "succeeded: only=succeeded")
}

func TestFullDiskFailsTheRunAndKeepsTheSnapshot(t *testing.T) {
	r := newRig(t)
	r.hooks["a"] = func(ctx context.Context, task *workers.Task) error {
		if path, err := task.Snapshot(ctx); path != "" || err != nil {
			return err
		}
		r.must(task.SaveSnapshot(1, func(io.Writer) error { return nil }))
		return task.SaveSnapshot(2, func(io.Writer) error { return &fs.PathError{Op: "write", Path: "x", Err: syscall.EDQUOT} })
	}
	failed := r.runLocal(single, defaults)
	r.wantTasks(failed, "failed: only=failed")
	r.wantIn(failed.Tasks[0].Error, "is full; make room")
	r.wantTasks(r.runLocal(single, defaults), "succeeded: only=succeeded")
}

func TestStaleSummaryOfASecondCoordinatorIsMended(t *testing.T) {
	c := newClusterWithPulse(newRig(t), 200*time.Millisecond)
	c.coordinator()
	c.worker(c.config(onCPU))
	// The coordinator looks again only once, so a stale summary that this machine was too slow to write proves nothing.
	for range 20 {
		start, run := time.Now(), c.submit(single, pipeline.Options{Force: true})
		stale := *c.finish(run)
		stale.Status = artifacts.Running
		c.must(c.store.SaveSummary(t.Context(), stale))
		if time.Since(start) < pipeline.PulsesToLoss*c.pulse {
			c.wantTasks(c.finish(run), "succeeded: only=succeeded")
			return
		}
	}
	t.Fatal("no stale summary was written in time")
}

func TestMonitorShowsWaitingTasksAndAnOutage(t *testing.T) {
	c := newClusterWithPulse(newRig(t), 100*time.Millisecond)
	held := c.gate("a")
	coordinator, worker := c.coordinator(), c.worker(c.config(onGPU))
	run := c.submit(single, pipeline.Options{Target: onGPU, Seeds: []uint64{0, 1, 2}}, "only.seeded=true")
	awaitPage(coordinator, "/metrics", "# TYPE toxpipe_tasks_waiting gauge\n"+
		"toxpipe_tasks_waiting{device=\"any\"} 0\ntoxpipe_tasks_waiting{device=\"cpu\"} 0\ntoxpipe_tasks_waiting{device=\"cuda\"} 2\n")
	awaitPage(worker, "/metrics", "toxpipe_worker_slots_busy 1\n")
	close(held.open)
	c.finish(run)
	awaitPage(worker, "/metrics", "counter\ntoxpipe_worker_attempts_total{outcome=\"done\"} 3\n")

	for _, p := range []process{coordinator, worker} {
		awaitPage(p, "/readyz", "200 ok")
	}
	c.server.Close()
	for _, p := range []process{coordinator, worker} {
		awaitPage(p, "/readyz", "503")
		awaitPage(p, "/healthz", "200 ok")
	}
}
