package workers_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/toxpipe/toxpipe/artifacts"
	"github.com/toxpipe/toxpipe/pipeline"
	"github.com/toxpipe/toxpipe/workers"
)

// cluster is a NATS server on loopback, to which each part has its own connection.
type cluster struct {
	*rig
	server, client *pipeline.Queue
	pulse          time.Duration
}

// newCluster makes a cluster whose pulse is slow enough that a busy machine loses no worker.
func newCluster(r *rig) *cluster { return newClusterWithPulse(r, 500*time.Millisecond) }

// newPatientCluster is for a test of where or when a task runs. A slot that takes
// half a pulse to answer is passed over, which would change both.
func newPatientCluster(r *rig) *cluster { return newClusterWithPulse(r, 3*time.Second) }

func newClusterWithPulse(r *rig, pulse time.Duration) *cluster {
	c := &cluster{rig: r, pulse: pulse}
	c.listen("127.0.0.1:0")
	r.Cleanup(func() { c.server.Close() })
	c.client = c.connect()
	return c
}

func (c *cluster) listen(address string) {
	var err error
	c.server, err = pipeline.Listen(address, pipeline.Access{Token: "token"})
	c.must(err)
}

func (c *cluster) connect() *pipeline.Queue {
	q, err := pipeline.Connect(c.server.URL(), pipeline.Access{Token: "token"})
	c.must(err)
	q.Pulse = c.pulse
	c.Cleanup(q.Close)
	return q
}

// process is a coordinator or a worker.
type process struct {
	queue *pipeline.Queue
	stop  func() // as SIGTERM does
}

func (c *cluster) start(serve func(context.Context, *pipeline.Queue) error) process {
	queue := c.connect()
	ctx, cancel := context.WithCancel(c.Context())
	var done sync.WaitGroup
	done.Go(func() {
		if err := serve(ctx, queue); err != nil && ctx.Err() == nil {
			panic(fmt.Sprint(c.Name(), ": ", err)) // the test would wait for this process for ever
		}
	})
	p := process{queue, func() { cancel(); done.Wait() }}
	c.Cleanup(p.stop)
	return p
}

func (c *cluster) coordinator() process {
	return c.start(func(ctx context.Context, q *pipeline.Queue) error {
		return pipeline.Coordinate(ctx, c.store, q, zap.NewNop())
	})
}

func (c *cluster) worker(config workers.Config) process {
	store := c.openStore(c.store.String())
	return c.start(func(ctx context.Context, q *pipeline.Queue) error { return workers.Serve(ctx, store, q, config) })
}

func (c *cluster) submit(stages string, opts pipeline.Options, sets ...string) *artifacts.Run {
	run := c.prepare(stages, opts, sets...)
	_, err := c.client.Submit(c.Context(), c.store, run)
	c.must(err)
	return run
}

func (c *cluster) finish(run *artifacts.Run) *artifacts.Summary {
	summary, err := c.client.Follow(c.Context(), c.store, run, func(pipeline.Event) {})
	c.must(err)
	return summary
}

// await follows a run until one of its tasks, as %+v prints it, contains text.
func (c *cluster) await(run *artifacts.Run, text string) {
	c.Helper()
	ctx, cancel := context.WithCancel(c.Context())
	defer cancel()
	summary, _ := c.client.Follow(ctx, c.store, run, func(e pipeline.Event) {
		if strings.Contains(fmt.Sprintf("%+v", e.Task), text) {
			cancel()
		}
	})
	if ctx.Err() == nil {
		c.Fatalf("the run ended without %q: %+v", text, summary)
	}
}

func TestSweepGoesToTheSlotsThatSuitIt(t *testing.T) { testSweep(newCluster(newRig(t))) }

func testSweep(c *cluster) {
	teachers := c.gate("b")
	c.coordinator()
	c.worker(c.config(onCPU))
	c.worker(c.config(onGPU, onGPU, onGPU))
	run := c.submit(chain, pipeline.Options{Target: onGPU, Seeds: []uint64{0, 1, 2, 3, 4}})
	for range 3 {
		<-teachers.entered
	}
	var live []pipeline.WorkerStatus
	for len(live) < 2 {
		var err error
		live, err = c.client.Workers(c.Context())
		c.must(err)
	}
	for _, w := range live {
		for _, slot := range w.Slots {
			if busy := slot.Task != nil; busy != (slot.Targets[0] == onGPU) {
				c.Errorf("the %s slot is running %+v", slot.Name, slot.Task)
			}
		}
	}
	close(teachers.open)
	summary := c.finish(run)
	c.wantOutput(summary, "score.out@seed=4", "p a+p a b4 c")
	c.wantComputed("a:1 b:5 c:5")
	if opened := c.opened.Load(); opened != 3 {
		c.Errorf("three slots opened %d devices", opened)
	}
}

func TestRunSaysWhatItWaitsFor(t *testing.T) {
	c := newCluster(newRig(t))
	c.coordinator()
	newer := c.config(onGPU)
	newer.Kinds = map[string]workers.Stage{"stamp": stamp{rig: c.rig, version: 2}}
	c.worker(newer)
	c.worker(c.config(onCPU))
	run := c.submit(single, pipeline.Options{Target: onGPU})
	c.await(run, "no live worker has version 1 of stamp and a cuda/bfloat16 slot")
	c.wantComputed("")
	c.worker(c.config(onGPU))
	c.wantTasks(c.finish(run), "succeeded: only=succeeded")
}

func TestWorkerOfAnotherVersionIsPassedOver(t *testing.T) {
	c := newCluster(newRig(t))
	held := c.gate("held")
	c.coordinator()
	c.worker(c.config(onCPU))
	c.submit(single, defaults, "only.word=held")
	<-held.entered

	newer := c.config(onCPU)
	newer.Kinds = map[string]workers.Stage{"stamp": stamp{rig: c.rig, version: 2}}
	c.worker(newer)
	older, current := c.submit(single, defaults, "only.device=false"), c.prepare(single, defaults, "only.word=new")
	current.Stages[0].Version = 2
	_, err := c.client.Submit(t.Context(), c.store, current)
	c.must(err)
	c.wantTasks(c.finish(current), "succeeded: only=succeeded")
	c.wantComputed("held:1 new:1")
	close(held.open)
	c.wantTasks(c.finish(older), "succeeded: only=succeeded")
}

func TestWrongStoreIsExplained(t *testing.T) {
	c := newCluster(newRig(t))
	c.coordinator()
	elsewhere := c.openStore(t.TempDir())
	c.start(func(ctx context.Context, q *pipeline.Queue) error {
		return workers.Serve(ctx, elsewhere, q, c.config(onCPU))
	})
	c.await(c.submit(single, defaults), "give every process the same --store")

	_, err := c.client.Submit(t.Context(), elsewhere, c.prepare(single, defaults))
	c.wantIn(fmt.Sprint(err), "give the same --store")
	if left, err := elsewhere.RunIDs(t.Context()); err != nil || len(left) > 0 {
		t.Errorf("the refused run is still in the client's store: %v, %v", left, err)
	}
}

func TestFailuresAreRetriedWithinTheirBudget(t *testing.T) {
	c := newCluster(newRig(t))
	var calls atomic.Int32
	c.hooks["flaky"] = func(context.Context, *workers.Task) error {
		if calls.Add(1) < 3 {
			return errors.New("a hiccup")
		}
		return nil
	}
	c.hooks["broken"] = func(context.Context, *workers.Task) error { panic("a bug") }
	c.coordinator()
	c.worker(c.config(onCPU))
	summary := c.finish(c.submit(`
  flaky:  {uses: stamp, in: {rows: posts}, with: {word: flaky}}
  broken: {uses: stamp, in: {rows: posts}, with: {word: broken, device: true}}`, defaults))
	c.wantTasks(summary, "failed: flaky=succeeded broken=failed")
	c.wantComputed("broken:3 flaky:3")
	c.wantIn(summary.Tasks[1].Error, "a bug (tried 3 times)")
	if attempts, opened := summary.Tasks[0].Attempts, c.opened.Load(); attempts != 3 || opened != 3 {
		t.Errorf("%d attempts and %d fresh devices, want 3 of each", attempts, opened)
	}
	log, err := c.store.Log(t.Context(), summary.Tasks[1])
	c.must(err)
	c.wantIn(string(log), "worker_cluster_test.go")
}

func TestStoppedWorkerHandsOverItsSnapshot(t *testing.T) {
	c := newCluster(newRig(t))
	c.numerics = "avx2"
	found := c.resumable("a")
	c.coordinator()
	first := c.worker(c.config(onCPU))
	run := c.submit(single, defaults)
	c.wantIn(<-found, "nothing")
	first.stop()
	c.worker(c.config(onCPU))
	c.wantIn(<-found, "step 5 on avx2")
	c.wantTasks(c.finish(run), "succeeded: only=succeeded")
}

func TestLostWorkersHaveTheirOwnBudget(t *testing.T) {
	for losses, want := range map[int]string{4: "succeeded: only=succeeded", 5: "failed: only=failed"} {
		t.Run(fmt.Sprint(losses), func(t *testing.T) {
			c := newClusterWithPulse(newRig(t), 50*time.Millisecond)
			cut, over := make(chan struct{}), make(chan struct{})
			defer close(over)
			var calls atomic.Int32
			c.hooks["a"] = func(context.Context, *workers.Task) error {
				if int(calls.Add(1)) <= losses {
					cut <- struct{}{}
					<-over
				}
				return nil
			}
			c.coordinator()
			run := c.submit(single, defaults)
			for range losses {
				doomed := c.worker(c.config(onCPU))
				<-cut
				doomed.queue.Close()
			}
			c.worker(c.config(onCPU))
			summary := c.finish(run)
			c.wantTasks(summary, want)
			if summary.Status == artifacts.Failed {
				c.wantIn(summary.Tasks[0].Error, "5 workers died")
			}
		})
	}
}

func TestRunsShareATaskUntilTheLastIsCancelled(t *testing.T) {
	c := newCluster(newRig(t))
	started, stopped := make(chan struct{}), make(chan struct{})
	c.hooks["endless"] = func(ctx context.Context, _ *workers.Task) error {
		close(started)
		<-ctx.Done()
		close(stopped)
		return ctx.Err()
	}
	shared := c.gate("a")
	c.coordinator()
	c.worker(c.config(onCPU, onCPU))
	cancel := func(run *artifacts.Run) {
		_, err := c.client.Cancel(t.Context(), c.store, run)
		c.must(err)
		c.wantTasks(c.finish(run), "cancelled: only=cancelled")
	}

	first := c.submit(single, defaults)
	<-shared.entered
	second := c.submit(single, defaults)
	c.await(second, "Status:running")
	cancel(first)

	alone := c.submit(single, defaults, "only.word=endless")
	<-started // a task is running from before it fetches its inputs, and may be stopped there
	cancel(alone)
	<-stopped

	close(shared.open)
	c.wantOutput(c.finish(second), "only.out", "p a")
	c.wantComputed("a:1 endless:1")
}

func TestTaskFinishedElsewhereIsStopped(t *testing.T) {
	c := newCluster(newRig(t))
	stuck, stopped := make(chan struct{}), make(chan struct{})
	var calls atomic.Int32
	c.hooks["a"] = func(ctx context.Context, _ *workers.Task) error {
		if calls.Add(1) == 1 {
			close(stuck)
			<-ctx.Done()
			close(stopped)
		}
		return ctx.Err()
	}
	first := c.coordinator()
	c.worker(c.config(onCPU))
	run := c.submit(single, defaults)
	<-stuck
	first.stop()
	c.runLocal(single, defaults)
	c.coordinator()
	c.wantTasks(c.finish(run), "succeeded: only=cached")
	<-stopped
}

func TestSweepDoesNotStarveASingleRun(t *testing.T) {
	c := newPatientCluster(newRig(t))
	sweep, other := c.gate("a"), c.gate("small")
	c.coordinator()
	c.worker(c.config(onCPU, onCPU))
	c.submit(single, pipeline.Options{Seeds: []uint64{0, 1, 2, 3, 4, 5}}, "only.seeded=true")
	<-sweep.entered
	<-sweep.entered
	small := c.submit(single, defaults, "only.word=small")
	c.await(small, "Status:queued")
	sweep.open <- struct{}{}
	select {
	case <-sweep.entered:
		t.Fatal("the sweep got the slot that came free")
	case other.open <- struct{}{}:
	}
	c.wantTasks(c.finish(small), "succeeded: only=succeeded")
}

func TestRunOutlivesItsCoordinatorAndNATS(t *testing.T) {
	c := newCluster(newRig(t))
	teacher := c.gate("b")
	c.worker(c.config(onCPU))
	run := c.prepare(chain, pipeline.Options{Force: true})
	if heard, err := c.client.Submit(t.Context(), c.store, run); heard || err != nil {
		t.Fatalf("with no coordinator, Submit gave %v, %v", heard, err)
	}
	first := c.coordinator()
	<-teacher.entered
	first.stop()

	address := strings.TrimPrefix(c.server.URL(), "nats://")
	c.server.Close()
	c.listen(address)
	c.coordinator()
	c.coordinator()
	close(teacher.open)
	c.wantTasks(c.finish(run), "succeeded: split=succeeded teacher@seed=0=succeeded score@seed=0=succeeded")
	c.wantComputed("a:1 b:1 c:1")
}

func TestClusterLeavesLocalRunsAlone(t *testing.T) {
	c := newCluster(newRig(t))
	local := c.prepare(single, defaults, "only.word=local")
	local.Local = true
	c.must(c.store.CreateRun(t.Context(), local))
	c.coordinator()
	c.worker(c.config(onCPU))
	c.finish(c.submit(single, defaults))
	c.wantComputed("a:1")
}

func TestIdleWorkerExits(t *testing.T) {
	c := newClusterWithPulse(newRig(t), 20*time.Millisecond)
	config := c.config(onCPU)
	config.IdleExit = time.Millisecond
	if err := workers.Serve(t.Context(), c.store, c.connect(), config); err != nil {
		t.Error(err)
	}
}
