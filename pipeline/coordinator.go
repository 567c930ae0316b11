package pipeline

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"go.uber.org/zap"

	"github.com/toxpipe/toxpipe/artifacts"
)

// coordinator reconciles runs with the store. News over NATS only makes it look
// sooner, and all that it holds in memory can be dropped and read again.
type coordinator struct {
	store *artifacts.Store
	queue *Queue
	log   *zap.Logger
	only  string // the id of the local run that it serves; empty on a cluster

	runs    map[string]*activeRun
	passed  map[string]bool              // the runs that have finished, or are not its to serve
	ended   map[string]time.Time         // those of passed that it ended itself, lately
	unsaved map[string]artifacts.Summary // those of passed whose last summary a full store has refused
	waiters map[artifacts.TaskID][]*task
	sent    map[artifacts.TaskID]sentJob // what it believes to be queued or running
	running map[artifacts.TaskID]int     // on how many live workers
	workers map[string]*liveWorker

	dispatched int       // jobs so far
	regrouped  time.Time // when the workers of an earlier coordinator will all have been heard

	finished    map[artifacts.Status]int // tasks, for the metrics
	lostWorkers int
}

func newCoordinator(store *artifacts.Store, queue *Queue, log *zap.Logger) *coordinator {
	return &coordinator{
		store: store, queue: queue, log: log,
		runs: map[string]*activeRun{}, passed: map[string]bool{}, ended: map[string]time.Time{}, unsaved: map[string]artifacts.Summary{},
		waiters: map[artifacts.TaskID][]*task{}, sent: map[artifacts.TaskID]sentJob{}, running: map[artifacts.TaskID]int{},
		workers: map[string]*liveWorker{}, finished: map[artifacts.Status]int{},
	}
}

// Coordinate serves every submitted run in the store until ctx ends. It outlasts
// failures of the store and of NATS, and may be killed at any moment.
func Coordinate(ctx context.Context, store *artifacts.Store, queue *Queue, log *zap.Logger) error {
	return newCoordinator(store, queue, log).serve(ctx)
}

func (c *coordinator) serve(ctx context.Context) error {
	inbox, leave, err := c.queue.inbox(subjectCoordinator)
	if err != nil {
		return err
	}
	defer leave()
	starting, started := context.WithTimeout(ctx, startTime)
	defer started()
	if err := c.queue.ensureStream(starting); err != nil {
		return err
	}
	c.queue.notify(subjectRollCall, nil)
	if c.only == "" && c.queue.server != nil { // NATS is as new as the coordinator, so no worker has heard that
		c.regrouped = time.Now().Add(reconnectTime + 2*c.queue.Pulse)
	}
	if c.only == "" {
		time.Sleep(c.queue.rollCallTime()) // so that it queues nothing that is running already
	}
	pulse := time.NewTicker(c.queue.Pulse)
	defer pulse.Stop()

	var (
		msg    *nats.Msg // nil at a pulse
		warned time.Time
	)
	for {
		err := c.turn(ctx, msg, inbox)
		switch {
		case ctx.Err() != nil:
			return nil
		case c.only != "" && (err != nil || c.passed[c.only]):
			return err
		case err != nil && time.Since(warned) > PulsesToLoss*c.queue.Pulse:
			c.log.Warn("will keep trying", zap.Error(err))
			warned = time.Now()
		}
		select {
		case <-ctx.Done():
			return nil
		case <-pulse.C:
			msg = nil
		case msg = <-inbox:
		}
	}
}

// turn hears first and all the news behind it, or reconciles if first is nil, and then fills the free slots.
func (c *coordinator) turn(ctx context.Context, first *nats.Msg, inbox <-chan *nats.Msg) error {
	var errs []error
	if first != nil {
		errs = append(errs, c.hear(ctx, first))
	}
	for range len(inbox) {
		errs = append(errs, c.hear(ctx, <-inbox))
	}
	if first != nil {
		return errors.Join(append(errs, c.dispatch(ctx))...)
	}
	err := errors.Join(append(errs, c.reconcile(ctx))...)
	c.queue.Vitals(!errors.Is(err, artifacts.ErrUnavailable) && !artifacts.IsFull(err), c.metrics())
	return err
}

func (c *coordinator) hear(ctx context.Context, msg *nats.Msg) error {
	var (
		news bulletin
		id   string
	)
	switch {
	case msg.Subject == subjectStatus && json.Unmarshal(msg.Data, &news) == nil:
		return c.hearWorker(ctx, news)
	case msg.Subject == subjectRunChanged && json.Unmarshal(msg.Data, &id) == nil && artifacts.IsRunID(id):
		var answer []byte
		err := c.visit(ctx, id)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
			answer = fmt.Appendf(nil, "the coordinator cannot use the run in its store, %s: %v", c.store, err)
		}
		_ = msg.Respond(answer) // the client may not be waiting
		return err
	}
	return nil
}

// reconcile catches up with the store, in case any news was lost.
func (c *coordinator) reconcile(ctx context.Context) error {
	start := time.Now()
	if !c.queue.conn.IsConnected() {
		// The silence is not the workers', and another coordinator may know better what to write.
		for _, w := range c.workers {
			w.heard = start
		}
		return errors.New("NATS is out of reach")
	}
	errs := []error{c.dropSilentWorkers(ctx)}
	ids, err := c.runIDs(ctx)
	if err != nil {
		return err
	}
	for _, id := range slices.Backward(ids) {
		if err := c.visit(ctx, id); !errors.Is(err, fs.ErrNotExist) || c.only != "" {
			errs = append(errs, err)
		}
	}
	for id, job := range maps.Clone(c.sent) {
		if c.running[id] == 0 && start.Sub(job.at) > c.queue.Pulse/2 {
			errs = append(errs, c.hearNothing(ctx, id))
		}
	}
	errs = append(errs, c.stopNeedless(ctx), c.dispatch(ctx))
	for _, r := range c.runs {
		c.explainWaits(r)
		if since := time.Since(r.saved); since > artifacts.SummaryRefresh || (r.changed && since > restAfter(r.saving)) {
			errs = append(errs, c.save(ctx, r))
		}
	}
	for _, summary := range c.unsaved {
		errs = append(errs, c.saveEnd(ctx, summary))
	}
	return errors.Join(errs...)
}

// restAfter is how long to leave a summary alone that took so long to write or
// read, so that the summary of a large sweep costs a bounded share of the time.
func restAfter(took time.Duration) time.Duration { return min(20*took, artifacts.SummaryRefresh) }

// runIDs lists the runs to visit, newest first. A run that it has ended is visited once
// more, since a second coordinator may have died just after saving an older summary of it.
func (c *coordinator) runIDs(ctx context.Context) ([]string, error) {
	if c.only != "" {
		return []string{c.only}, nil
	}
	for id, at := range c.ended {
		if time.Since(at) > PulsesToLoss*c.queue.Pulse {
			delete(c.ended, id)
			delete(c.passed, id)
		}
	}
	return c.store.RunIDs(ctx)
}

// visit takes up a run that is new to the coordinator, and ends one that was cancelled.
func (c *coordinator) visit(ctx context.Context, id string) error {
	if c.runs[id] == nil && !c.passed[id] {
		if err := c.takeUp(ctx, id); err != nil {
			return err
		}
	}
	r := c.runs[id]
	if r == nil {
		return nil
	}
	if cancelled, err := c.store.CancelRequested(ctx, id); !cancelled {
		return err
	}
	return errors.Join(c.end(ctx, r, artifacts.Cancelled), c.stopNeedless(ctx))
}

func (c *coordinator) metrics() []Metric {
	waiting := map[string]int{"any": 0, "cpu": 0, "cuda": 0}
	for id, tasks := range c.waiters {
		if c.running[id] == 0 {
			waiting[deviceLabel(tasks[0].job.Recipe.Target)]++
		}
	}
	slots := map[string]int{"any": 0, "cpu": 0, "cuda": 0}
	for _, w := range c.workers {
		for _, slot := range w.Slots {
			slots[deviceLabel(slot.best())]++
		}
	}
	finished := map[string]int{}
	for _, status := range []artifacts.Status{artifacts.Succeeded, artifacts.Failed} {
		finished[string(status)] = c.finished[status]
	}
	return []Metric{
		{Name: "tasks_waiting", Help: "Tasks that lack only a slot.", Label: "device", Values: waiting},
		{Name: "tasks_running", Help: "Tasks that a live worker is running.", Value: len(c.running)},
		{Name: "tasks_finished_total", Help: "Tasks that ended, other than from the cache.", Label: "status", Values: finished},
		{Name: "runs", Help: "Unfinished runs.", Value: len(c.runs)},
		{Name: "workers", Help: "Live workers.", Value: len(c.workers)},
		{Name: "workers_lost_total", Help: "Workers that went silent.", Value: c.lostWorkers},
		{Name: "slots", Help: "Slots of the live workers.", Label: "device", Values: slots},
	}
}

func deviceLabel(target artifacts.Target) string {
	if target.Device == "" {
		return "any"
	}
	return target.Device
}
