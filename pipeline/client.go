package pipeline

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/toxpipe/toxpipe/artifacts"
)

// Submit stores a prepared run and hands it to the cluster. heard is false if no
// coordinator answered; the run then waits in the store until one starts.
func (q *Queue) Submit(ctx context.Context, store *artifacts.Store, run *artifacts.Run) (heard bool, err error) {
	if err := store.CreateRun(ctx, run); err != nil {
		return false, err
	}
	if heard, err = q.point(ctx, run.ID); IsMistake(err) { // refused, so it would wait for ever
		err = errors.Join(err, store.RequestCancel(ctx, run.ID), store.RemoveRun(ctx, run.ID))
	}
	return heard, err
}

// Cancel asks that a run stop. A task that another run needs goes on. heard is as for Submit.
func (q *Queue) Cancel(ctx context.Context, store *artifacts.Store, run *artifacts.Run) (heard bool, err error) {
	if err := store.RequestCancel(ctx, run.ID); err != nil {
		return false, err
	}
	return q.point(ctx, run.ID)
}

// point has a coordinator look at a run now.
func (q *Queue) point(ctx context.Context, id string) (heard bool, err error) {
	patience, cancel := context.WithTimeout(ctx, PulsesToLoss*q.Pulse)
	defer cancel()
	answer, err := q.conn.RequestWithContext(patience, subjectRunChanged, []byte(strconv.Quote(id)))
	switch {
	case errors.Is(err, nats.ErrNoResponders), errors.Is(err, nats.ErrReconnectBufExceeded), errors.Is(err, context.DeadlineExceeded):
		return false, ctx.Err()
	case err != nil:
		return false, err
	case len(answer.Data) > 0:
		return true, Mistakef("%s; give the same --store to the client, the coordinator and the workers", answer.Data)
	}
	return true, nil
}

// Follow waits for a run to finish and returns its summary. watch hears of each
// task once it is no longer pending, and then of every change, on the caller's
// goroutine. If ctx ends the run goes on.
func (q *Queue) Follow(ctx context.Context, store *artifacts.Store, run *artifacts.Run, watch func(Event)) (*artifacts.Summary, error) {
	inbox, leave, err := q.events(run.ID)
	if err != nil {
		return nil, err
	}
	defer leave()
	f := newFollower(watch)
	for failures := 0; ; {
		// The store is read too, since events can be lost.
		start := time.Now()
		summary, err := store.Summary(ctx, run)
		rest := max(q.Pulse, restAfter(time.Since(start)))
		switch {
		case err == nil:
			failures = 0
			f.catchUp(inbox, summary)
			if summary.Status.Finished() {
				return summary, nil
			}
		case !errors.Is(err, artifacts.ErrUnavailable): // which the run outlasts, however long
			if failures++; failures > PulsesToLoss {
				return nil, err
			}
		}
		f.listen(ctx, inbox, time.After(rest))
		if err := cmp.Or(ctx.Err(), f.unsaved); err != nil {
			return nil, err
		}
	}
}

// events returns the news of a run from now until leave is called.
func (q *Queue) events(run string) (messages <-chan *nats.Msg, leave func(), err error) {
	return q.inbox(subjectEvents + run + ".*")
}

// follower passes on each change of a task once.
type follower struct {
	watch   func(Event)
	seen    map[string]artifacts.TaskSummary
	heard   map[string]bool // the tasks of which an event has come
	ended   bool
	unsaved error // why the store does not show that the run has ended
}

func newFollower(watch func(Event)) *follower {
	return &follower{watch: watch, seen: map[string]artifacts.TaskSummary{}, heard: map[string]bool{}}
}

// listen passes on events until the run ends, ctx ends or time is up.
func (f *follower) listen(ctx context.Context, inbox <-chan *nats.Msg, timeUp <-chan time.Time) {
	defer func() { f.ended = false }()
	for !f.ended {
		select {
		case <-ctx.Done():
			return
		case <-timeUp:
			return
		case msg := <-inbox:
			f.hear(msg)
		}
	}
}

func (f *follower) hear(msg *nats.Msg) {
	var event Event
	switch {
	case strings.HasSuffix(msg.Subject, eventOfEnd):
		if f.ended = true; len(msg.Data) > 0 {
			f.unsaved = errors.New(string(msg.Data))
		}
	case json.Unmarshal(msg.Data, &event) == nil:
		f.heard[event.Task.Name()] = true
		f.pass(event)
	}
}

func (f *follower) pass(event Event) {
	now, then := event.Task, f.seen[event.Task.Name()]
	if event.Progress != nil || now.Status != then.Status || now.Attempts != then.Attempts || now.Waiting != then.Waiting {
		f.seen[now.Name()] = now
		f.watch(event)
	}
}

// catchUp passes on the events that are waiting, and then what summary adds. It
// may be older than they are, so of a task that has had an event only the end counts.
func (f *follower) catchUp(inbox <-chan *nats.Msg, summary *artifacts.Summary) {
	for range len(inbox) {
		f.hear(<-inbox)
	}
	for _, t := range summary.Tasks {
		if t.Status.Finished() || (!f.heard[t.Name()] && t.Status != artifacts.Pending) {
			f.pass(Event{Task: t})
		}
	}
}

// rollCallTime is how long workers get to answer a roll call.
func (q *Queue) rollCallTime() time.Duration { return q.Pulse / 4 }

// Workers calls the roll, and returns by name those that answer in time.
func (q *Queue) Workers(ctx context.Context) ([]WorkerStatus, error) {
	inbox, leave, err := q.inbox(subjectStatus)
	if err != nil {
		return nil, err
	}
	defer leave()
	q.notify(subjectRollCall, nil)
	live := map[string]WorkerStatus{}
	for timeUp := time.After(q.rollCallTime()); ; {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case msg := <-inbox:
			var status WorkerStatus
			if json.Unmarshal(msg.Data, &status) == nil {
				live[status.Name] = status
			}
		case <-timeUp:
			maps.DeleteFunc(live, func(_ string, w WorkerStatus) bool { return len(w.Slots) == 0 })
			return slices.SortedFunc(maps.Values(live), func(a, b WorkerStatus) int { return strings.Compare(a.Name, b.Name) }), nil
		}
	}
}

// ChooseTarget fills in what want leaves empty from what the live slots that meet gpu offer:
// a GPU before a CPU, and then the target that most slots have, best first. A
// target that is given in full stands even if no worker has it yet.
func ChooseTarget(workers []WorkerStatus, want artifacts.Target, gpu artifacts.GPU) (artifacts.Target, error) {
	if want.Device != "" && want.Precision != "" {
		return want, nil
	}
	var offered []artifacts.Target
	votes := map[artifacts.Target]int{}
	for _, w := range workers {
		for _, slot := range w.Slots {
			if i := slices.IndexFunc(slot.Targets, func(t artifacts.Target) bool {
				return (want.Device == "" || want.Device == t.Device) && (want.Precision == "" || want.Precision == t.Precision)
			}); i >= 0 && slot.GPU.Meets(gpu) {
				offered = append(offered, slot.Targets[i])
				votes[slot.Targets[i]]++
			}
		}
	}
	if gpus := slices.DeleteFunc(slices.Clone(offered), func(t artifacts.Target) bool { return t.Device == "cpu" }); len(gpus) > 0 {
		offered = gpus
	}
	if len(offered) == 0 {
		lack := "a device"
		if gpu != (artifacts.GPU{}) {
			lack = gpu.Wish()
		}
		if want.Precision != "" {
			lack += " that computes in " + want.Precision
		}
		return want, Mistakef("no live worker has %s for this run; start one with `toxpipe worker`, "+
			"or give both --device and --precision to queue the run for later", lack)
	}
	return slices.MaxFunc(offered, func(a, b artifacts.Target) int { return votes[a] - votes[b] }), nil
}
