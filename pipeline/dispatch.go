package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/toxpipe/toxpipe/artifacts"
)

// demand is what a task asks of a slot. Each has a lane of the queue.
type demand struct {
	kind    string
	version int
	target  artifacts.Target // zero if it needs no device
	gpu     artifacts.GPU
}

func (t *task) demand() demand {
	recipe := t.job.Recipe
	d := demand{kind: recipe.Kind, version: recipe.Version, target: recipe.Target}
	if d.onDevice() {
		d.gpu = t.of.run.GPU
	}
	return d
}

func (d demand) onDevice() bool { return d.target != artifacts.Target{} }

func (d demand) lane() Lane {
	return artifacts.Sum(fmt.Appendf(nil, "%q %d %q %q %d", d.kind, d.version, d.target, d.gpu.Model, d.gpu.Memory))
}

// String words the demand to follow "has".
func (d demand) String() string {
	text := fmt.Sprintf("version %d of %s", d.version, d.kind)
	if d.onDevice() {
		text += " and a " + d.target.Label() + " slot"
	}
	if d.gpu != (artifacts.GPU{}) {
		text += " on " + d.gpu.Wish()
	}
	return text
}

// waitingTask is a task in a run's backlog.
type waitingTask struct {
	*task
	arrival int
}

// sentJob is a job that is on the queue or running.
type sentJob struct {
	run string // whose share of the cluster it counts towards
	at  time.Time
}

// seat is one slot of a live worker.
type seat struct {
	worker *liveWorker
	index  int
}

func (s seat) taken() bool {
	_, offered := s.worker.offered[s.index]
	return offered || s.worker.Slots[s.index].Busy
}

func (s seat) suits(d demand) bool {
	slot := &s.worker.Slots[s.index]
	return s.worker.Kinds[d.kind] == d.version && (!d.onDevice() || slices.Contains(slot.Targets, d.target) && slot.GPU.Meets(d.gpu))
}

// crowd counts the taken slots of the same card.
func (s seat) crowd() int {
	count := 0
	for i, other := range s.worker.Slots {
		if other.Name == s.worker.Slots[s.index].Name && (seat{s.worker, i}).taken() {
			count++
		}
	}
	return count
}

// seats returns the slots of the workers that were heard from in so many pulses.
func (c *coordinator) seats(pulses time.Duration) []seat {
	var seats []seat
	since := time.Now().Add(-pulses * c.queue.Pulse)
	for _, w := range c.workers {
		for i := range w.Slots {
			if w.heard.After(since) {
				seats = append(seats, seat{w, i})
			}
		}
	}
	return seats
}

// wariness is how much reason there is to keep t from the worker: that t has failed
// there, and less so that the worker is resting after several failures in a row.
func (w *liveWorker) wariness(t *task) int {
	level := 0
	if slices.Contains(t.failedOn, w.Name) {
		level = 2
	}
	if time.Now().Before(w.restUntil) {
		level++
	}
	return level
}

// bestSeat returns the index of the free seat to use for t, or -1. It would rather wait
// for a live seat than use one that it is warier of. It avoids a worker where an attempt
// has just failed, spares devices the tasks that need none, and takes the emptiest card.
// Ties always fall the same way, which keeps one worker's cache warm and lets the others go idle.
func (c *coordinator) bestSeat(free, live []seat, t *task) int {
	d, least := t.demand(), math.MaxInt
	for _, s := range live {
		if least > 0 && s.suits(d) {
			least = min(least, s.worker.wariness(t))
		}
	}
	best, bestRank := -1, [3]int{}
	lately := time.Now().Add(-PulsesToLoss * c.queue.Pulse)
	for i, s := range free {
		if !s.suits(d) || s.worker.wariness(t) > least {
			continue
		}
		rank := [3]int{2: s.crowd()}
		if s.worker.stumbled.After(lately) {
			rank[0] = 1
		}
		if !d.onDevice() && len(s.worker.Slots[s.index].Targets) > 0 {
			rank[1] = 1
		}
		if best < 0 || cmp.Or(slices.Compare(rank[:], bestRank[:]), strings.Compare(s.worker.Name, free[best].worker.Name)) < 0 {
			best, bestRank = i, rank
		}
	}
	return best
}

// nextTask returns the oldest waiting task of the run that has the fewest jobs or, among
// equals, was served longest ago. It leaves out those whose demand is in unmet, and may be empty.
func (c *coordinator) nextTask(jobs map[string]int, unmet map[demand]bool) waitingTask {
	var next waitingTask
	for id, r := range c.runs {
		if r.inherited && time.Now().Before(c.regrouped) {
			continue
		}
		for d := range r.backlog {
			head := c.head(r, d)
			if head.task == nil || unmet[d] {
				continue
			}
			if next.task == nil || cmp.Or(jobs[id]-jobs[next.job.Run], r.served-c.runs[next.job.Run].served,
				strings.Compare(id, next.job.Run), head.arrival-next.arrival) < 0 {
				next = head
			}
		}
	}
	return next
}

// head drops from the front of a backlog what no longer waits, and returns the first that does.
func (c *coordinator) head(r *activeRun, d demand) waitingTask {
	for i, t := range r.backlog[d] {
		if _, sent := c.sent[t.ID]; !sent && t.Status == artifacts.Queued {
			r.backlog[d] = r.backlog[d][i:]
			return t
		}
	}
	delete(r.backlog, d)
	return waitingTask{}
}

// dispatch queues one job for each free slot that can take one, each time for the
// run that has the fewest, so that a sweep does not starve a single run. A job that
// does not reach a slot stays among those sent until a pulse recalls it.
func (c *coordinator) dispatch(ctx context.Context) error {
	if c.nextTask(nil, nil).task == nil {
		return nil
	}
	const pulsesToDoubt = 3
	live := c.seats(pulsesToDoubt)
	free := slices.DeleteFunc(slices.Clone(live), seat.taken)
	jobs, unmet := map[string]int{}, map[demand]bool{}
	for _, job := range c.sent {
		jobs[job.run]++
	}
	var sending errgroup.Group
	sending.SetLimit(requestsAtOnce)
	var passedOver []waitingTask // they wait for another worker, and must not hold up those behind them
	placed := map[artifacts.TaskID]seat{}
	for len(free) > 0 {
		t := c.nextTask(jobs, unmet)
		if t.task == nil {
			break
		}
		r, d := c.runs[t.job.Run], t.demand()
		i := c.bestSeat(free, live, t.task)
		if i < 0 {
			if unmet[d] = len(t.failedOn) == 0; !unmet[d] {
				passedOver, r.backlog[d] = append(passedOver, t), r.backlog[d][1:]
			}
			continue
		}
		s, now, job := free[i], time.Now(), t.job
		if !slices.Contains(t.failedOn, s.worker.Name) {
			job.Avoid = t.failedOn
		}
		free = slices.Delete(free, i, i+1)
		s.worker.offered[s.index], c.sent[t.ID], placed[t.ID] = now, sentJob{run: job.Run, at: now}, s
		jobs[job.Run]++
		c.dispatched++
		r.served = c.dispatched
		sending.Go(func() error { return c.queue.send(ctx, c.store, job, s.worker.Name, offer{s.index, d.lane()}) })
	}
	for _, t := range slices.Backward(passedOver) {
		c.putBack(t)
	}
	err := sending.Wait()
	// A slot's time to answer starts now. Otherwise, after a slow send, it would seem free and get a second job, which would jump the queue.
	for id, s := range placed {
		now := time.Now()
		s.worker.offered[s.index], c.sent[id] = now, sentJob{run: c.sent[id].run, at: now}
	}
	return err
}

// putBack returns a task to the front of its backlog.
func (c *coordinator) putBack(t waitingTask) {
	r, d := c.runs[t.of.run.ID], t.demand()
	r.backlog[d] = slices.Insert(r.backlog[d], 0, t)
}

// recall puts the tasks that wait for a job, which nobody is running, back at the front of their backlogs.
func (c *coordinator) recall(id artifacts.TaskID) {
	delete(c.sent, id)
	for _, t := range c.waiters[id] {
		if t.Status == artifacts.Running {
			t.Status, t.Worker = artifacts.Queued, ""
			c.tell(t)
		}
		c.putBack(waitingTask{task: t})
	}
}

const waitsForWorker = "no live worker has "

// explainWaits says of each task that no live worker could take what it lacks.
func (c *coordinator) explainWaits(r *activeRun) {
	if c.only != "" || len(r.backlog) == 0 { // a local worker is merely still starting
		return
	}
	seats := c.seats(PulsesToLoss)
	for d, tasks := range r.backlog {
		lack := ""
		if !slices.ContainsFunc(seats, func(s seat) bool { return s.suits(d) }) {
			lack = waitsForWorker + d.String()
		}
		for _, t := range tasks {
			if t.Status == artifacts.Queued && (lack != "" || strings.HasPrefix(t.Waiting, waitsForWorker)) {
				c.setWaiting(t.task, lack)
			}
		}
	}
}

func (c *coordinator) setWaiting(t *task, reason string) {
	if t.Waiting != reason {
		t.Waiting = reason
		c.tell(t)
	}
}
