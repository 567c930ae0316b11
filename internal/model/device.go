package model

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"

	"github.com/toxpipe/toxpipe/internal/compute"
	"github.com/toxpipe/toxpipe/internal/compute/cpu"
	"github.com/toxpipe/toxpipe/internal/compute/cuda"
)

// Hardware is a CPU or one GPU, which can be opened as a device any number of times.
type Hardware struct {
	Kind       string              // "cpu" or "cuda"
	Name       string              // for people
	Ordinal    int                 // among the visible GPUs
	Memory     int64               // a GPU's, in bytes
	Precisions []compute.Precision // that it trains in, fastest first
}

// FindHardware lists what "auto", "cpu" or "cuda" means on this machine: every visible GPU, or the
// CPU alone. It opens nothing. With "auto", a GPU that cannot be used is an error, not a reason to
// take the CPU.
func FindHardware(kind string) ([]Hardware, error) {
	var found []Hardware
	switch kind {
	case "cpu":
	case "auto", "cuda":
		gpus, err := cuda.Devices()
		if err != nil {
			return nil, err
		}
		for _, gpu := range gpus {
			precisions := slices.Compact([]compute.Precision{gpu.Precision, compute.Float32})
			found = append(found, Hardware{Kind: "cuda", Name: gpu.Name, Ordinal: gpu.Ordinal, Memory: gpu.Memory, Precisions: precisions})
		}
	default:
		return nil, fmt.Errorf("the device %q is unknown; use auto, cpu or cuda", kind)
	}
	switch {
	case len(found) > 0:
		return found, nil
	case kind == "cuda":
		return nil, errors.New("no NVIDIA GPU is visible; check nvidia-smi and CUDA_VISIBLE_DEVICES, or use --device cpu")
	}
	name := runtime.GOARCH + " CPU"
	if highest := os.Getenv(cpu.CapVariable); highest != "" {
		name += fmt.Sprintf(" under %s=%s", cpu.CapVariable, highest)
	}
	precisions, err := cpu.Precisions()
	return []Hardware{{Kind: "cpu", Name: name, Precisions: precisions}}, err
}

// Open opens a device. An empty precision is the fastest; threads counts on a CPU only, where 0 is all cores.
func (h Hardware) Open(precision compute.Precision, threads int) (compute.Device, error) {
	if h.Kind == "cuda" {
		return cuda.Open(cuda.Options{Ordinal: h.Ordinal, Precision: precision})
	}
	return cpu.Open(cpu.Options{Threads: threads, Precision: precision})
}
