package cli

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/toxpipe/toxpipe/artifacts"
	"github.com/toxpipe/toxpipe/internal/compute"
	"github.com/toxpipe/toxpipe/internal/model"
	"github.com/toxpipe/toxpipe/pipeline"
	"github.com/toxpipe/toxpipe/workers"
)

const (
	auto = "auto"
	// Bounds that no machine reaches, so that a slip of the finger cannot exhaust one.
	maxThreads, maxSlots = 1024, 64
)

// hardwareFlags choose what a command computes with.
type hardwareFlags struct {
	device, precision         string
	threads, slots            int
	gpu, gpuMemory            string
	snapshotEvery, stallAfter time.Duration
}

func (f *hardwareFlags) declare(cmd *cobra.Command) {
	f.slots, f.snapshotEvery, f.stallAfter = 1, workers.DefaultSnapshotEvery, workers.DefaultStallAfter
	flags := cmd.Flags()
	flags.StringVar(&f.device, "device", auto, "auto, cpu or cuda; auto takes a GPU where there is one")
	flags.StringVar(&f.precision, "precision", auto, "auto, float32, bfloat16 or int16; auto is the device's fastest")
	flags.IntVar(&f.threads, "threads", 0, "use `N` CPU threads in all (default every core)")
}

func (f *hardwareFlags) declareSlots(cmd *cobra.Command) {
	cmd.Flags().IntVar(&f.slots, "slots", 1, "run `N` tasks at once on each GPU, or on the CPU")
	cmd.Flags().DurationVar(&f.snapshotEvery, "snapshot-every", f.snapshotEvery, "how often training saves its state")
	cmd.Flags().DurationVar(&f.stallAfter, "stall-after", f.stallAfter, "give up a task that makes no progress for this long")
}

func (f *hardwareFlags) declareGPU(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.gpu, "gpu", "", "compute only on cards with `MODEL` in their name, such as H100")
	cmd.Flags().StringVar(&f.gpuMemory, "gpu-memory", "", "compute only on cards with at least `SIZE`, such as 40GB")
}

// wantedGPU returns what the flags ask of a card.
func (f *hardwareFlags) wantedGPU() (gpu artifacts.GPU, err error) {
	gpu.Model = f.gpu
	if f.gpuMemory != "" {
		gpu.Memory, err = parseSize("--gpu-memory", f.gpuMemory)
	}
	return gpu, err
}

// parseSize refuses a bare small number, which was surely meant in a larger unit.
func parseSize(flag, text string) (uint64, error) {
	size, err := humanize.ParseBytes(text)
	if err != nil || size < humanize.MByte || size > humanize.EByte {
		return 0, pipeline.Mistakef("%s %q: give a size of 1MB or more with its unit, such as 40GB", flag, text)
	}
	return size, nil
}

func (f *hardwareFlags) workerConfig(slots []workers.Slot) workers.Config {
	return workers.Config{Kinds: workers.Kinds, Slots: slots, Build: version(), SnapshotEvery: f.snapshotEvery, StallAfter: f.stallAfter}
}

// wanted checks the flags, and returns the target with what is left to choose empty.
func (f *hardwareFlags) wanted() (artifacts.Target, error) {
	var target artifacts.Target
	asksForGPU := f.gpu != "" || f.gpuMemory != ""
	onlyCPU := compute.Precision(f.precision) == compute.Int16
	switch {
	case onlyCPU && (asksForGPU || f.device == "cuda"):
		return target, pipeline.Mistakef("int16 runs only on a CPU; leave out --precision, or use --device cpu")
	case asksForGPU && f.device == "cpu":
		return target, pipeline.Mistakef("--gpu and --gpu-memory ask for a GPU; leave them out, or leave out --device cpu")
	case f.snapshotEvery <= 0 || f.stallAfter <= 0:
		return target, pipeline.Mistakef("--snapshot-every and --stall-after take a time such as 5m")
	case !slices.Contains([]string{auto, "cpu", "cuda"}, f.device):
		return target, pipeline.Mistakef("--device %q is unknown; use auto, cpu or cuda", f.device)
	case compute.Precision(f.precision) == compute.Int8:
		return target, pipeline.Mistake(compute.ErrInt8Training)
	case !slices.Contains([]compute.Precision{auto, compute.Float32, compute.BFloat16, compute.Int16}, compute.Precision(f.precision)):
		return target, pipeline.Mistakef("--precision %q is unknown; use auto, float32, bfloat16 or int16, or to predict, int8", f.precision)
	case f.threads < 0 || f.threads > maxThreads:
		return target, pipeline.Mistakef("--threads %d: give a number from 1 to %d", f.threads, maxThreads)
	case f.slots < 1 || f.slots > maxSlots:
		return target, pipeline.Mistakef("--slots %d: give a number from 1 to %d", f.slots, maxSlots)
	}
	if f.device != auto {
		target.Device = f.device
	} else if asksForGPU {
		target.Device = "cuda"
	} else if onlyCPU {
		target.Device = "cpu"
	}
	if f.precision != auto {
		target.Precision = f.precision
	}
	return target, nil
}

// localSlots returns this machine's slots, without opening a device. The first has the best target.
func (f *hardwareFlags) localSlots() ([]workers.Slot, error) {
	want, err := f.wanted()
	if err != nil {
		return nil, err
	}
	gpu, err := f.wantedGPU()
	if err != nil {
		return nil, err
	}
	found, err := model.FindHardware(cmp.Or(want.Device, auto))
	if err != nil {
		return nil, pipeline.Mistake(err)
	}
	first := found[0].Name
	if found = slices.DeleteFunc(found, func(h model.Hardware) bool { return !cardOf(h).Meets(gpu) }); len(found) == 0 {
		return nil, pipeline.Mistakef("the run asks for %s, and this machine has %s; change --gpu or --gpu-memory", gpu.Wish(), first)
	}
	threads := max(cmp.Or(f.threads, runtime.GOMAXPROCS(0))/(len(found)*f.slots), 1)
	var slots []workers.Slot
	for range f.slots {
		for _, hardware := range found {
			slot, err := slotOn(hardware, compute.Precision(want.Precision), threads)
			if err != nil {
				return nil, err
			}
			slots = append(slots, slot)
		}
	}
	if found[0].Kind != "cpu" {
		// It has no target, so that nothing is trained on the CPU beside a GPU.
		slots = append(slots, workers.Slot{Name: "cpu", Threads: 1})
	}
	return slots, nil
}

func cardOf(h model.Hardware) artifacts.GPU {
	return artifacts.GPU{Model: h.Name, Memory: uint64(h.Memory)}
}

// slotOn returns a slot that computes at one precision or, if that is empty, at all that the hardware has.
func slotOn(hardware model.Hardware, only compute.Precision, threads int) (workers.Slot, error) {
	slot := workers.Slot{Name: "cpu", Threads: threads, Open: func(target artifacts.Target) (compute.Device, error) {
		return hardware.Open(compute.Precision(target.Precision), threads)
	}}
	if hardware.Kind != "cpu" {
		slot.Name, slot.GPU = fmt.Sprintf("%s:%d %s", hardware.Kind, hardware.Ordinal, hardware.Name), cardOf(hardware)
	}
	var has []string
	for _, precision := range hardware.Precisions {
		has = append(has, string(precision))
		if only == "" || only == precision {
			slot.Targets = append(slot.Targets, artifacts.Target{Device: hardware.Kind, Precision: string(precision)})
		}
	}
	if len(slot.Targets) == 0 {
		return slot, pipeline.Mistakef("this %s cannot compute in %s, only in %s", hardware.Name, only, strings.Join(has, " or "))
	}
	return slot, nil
}
