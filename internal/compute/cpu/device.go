// Package cpu is the compute device for processors.
//
// It turns a graph into lists of phases, each a set of independent tasks for a pool of threads, and
// each task a few calls to package kernel. No sum is ever split by thread, so results do not depend
// on how many there are. docs/cpu.md describes the layouts.
package cpu

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/toxpipe/toxpipe/internal/compute"
	"github.com/toxpipe/toxpipe/internal/compute/check"
	"github.com/toxpipe/toxpipe/internal/compute/cpu/kernel"
)

// CapVariable names the environment variable that stands in for Options.Instructions.
const CapVariable = "TOXPIPE_CPU"

// Options choose how the processor is used. The zero value is the fastest.
type Options struct {
	// Threads defaults to every core that the process may use.
	Threads int
	// Precision defaults to the fastest that the instruction set has. None is emulated:
	// asking for one without the instructions is an error. Int8 is never the default.
	Precision compute.Precision
	// Instructions caps the instruction set: avx512-bf16, avx512, avx2-vnni, avx2, neon or go. A processor
	// that lacks the one named uses the next that it has. It defaults to $TOXPIPE_CPU, then to no cap.
	Instructions string
}

// Precisions lists those that this processor trains in, fastest first.
func Precisions() (precisions []compute.Precision, _ error) {
	modes, err := allowedModes("")
	for _, m := range modes {
		if !slices.Contains(precisions, m.precision) {
			precisions = append(precisions, m.precision)
		}
	}
	return precisions, err
}

// Open returns the processor as a device. The first time that a process uses a set of kernels, Open
// compares them with the reference.
func Open(o Options) (compute.Device, error) {
	m, err := choose(o)
	if err != nil {
		return nil, err
	}
	if err := verify(m); err != nil {
		return nil, err
	}
	if o.Threads <= 0 {
		o.Threads = runtime.GOMAXPROCS(0)
	}
	return newDevice(m, newPool(o.Threads)), nil
}

// ErrInt8OnGPU is the error for int8 on another device than this package's.
var ErrInt8OnGPU = errors.New("int8 runs only on a CPU; choose another precision, or use --device cpu")

// InInt8 returns a device that scores in int8 on the threads of d. Closing either closes both.
func InInt8(d compute.Device) (compute.Device, error) {
	own, ok := d.(*device)
	if !ok {
		return nil, ErrInt8OnGPU
	}
	m := mode{own.Set, compute.Int8}
	if err := verify(m); err != nil {
		return nil, err
	}
	return newDevice(m, own.pool), nil
}

// mode is a way to compute.
type mode struct {
	*kernel.Set
	precision compute.Precision
}

// allowedModes lists the ways to train with the given instruction set or a lower one, fastest first.
func allowedModes(highest string) ([]mode, error) {
	highest = cmp.Or(highest, os.Getenv(CapVariable), kernel.Names[0])
	rank := slices.Index(kernel.Names, strings.ToLower(highest))
	if rank < 0 {
		return nil, fmt.Errorf("%q is not an instruction set; %s takes %s", highest, CapVariable, strings.Join(kernel.Names, ", "))
	}
	var fast, slow []mode
	for _, set := range kernel.Available() {
		if slices.Index(kernel.Names, set.Name) < rank {
			continue
		}
		pairs := &slow
		if set.Fast16 {
			pairs = &fast
		}
		if set.HasBFloat16() {
			*pairs = append(*pairs, mode{set, compute.BFloat16})
			continue // its other kernels are the next set's, which gives them their name in a profile
		}
		if set.HasInt16() {
			*pairs = append(*pairs, mode{set, compute.Int16})
		}
		if set.Name != kernel.AVX2VNNI { // the same again
			fast = append(fast, mode{set, compute.Float32})
		}
	}
	return append(fast, slow...), nil
}

func choose(o Options) (mode, error) {
	modes, err := allowedModes(o.Instructions)
	if err != nil {
		return mode{}, err
	}
	for _, m := range modes {
		if o.Precision == "" || o.Precision == compute.Int8 || o.Precision == m.precision {
			return mode{m.Set, cmp.Or(o.Precision, m.precision)}, nil
		}
	}
	return mode{}, fmt.Errorf("the CPU's instruction set (%s) has no %s products; use the precision %s", modes[0].Name, o.Precision, modes[0].precision)
}

// verdicts holds a func() error for each set's name and precision.
var verdicts sync.Map

func verify(m mode) error {
	d := newDevice(m, newPool(1)) // with one thread, there is nothing to close
	matches := check.Matches
	if m.precision == compute.Int8 {
		matches = check.Scores
	}
	verdict, _ := verdicts.LoadOrStore(m.Name+"/"+string(m.precision), sync.OnceValue(func() error { return matches(d, check.Quick) }))
	if err := verdict.(func() error)(); err != nil {
		return fmt.Errorf("the %s kernels give wrong results on this processor; set %s to a lower instruction set (%s), and report this: %w",
			m.Name, CapVariable, strings.Join(kernel.Names, ", "), err)
	}
	return nil
}

type device struct {
	mode
	pool *pool
	// pack is how many numbers a word of product's operands holds: 1 in float32, 2 in bfloat16. In
	// int16 and int8, whatever is not a layer's product is as in float32.
	pack    int
	product product
}

// product is kernel.Float32.Multiply, or its like for packed operands.
type product = func(c, start, a, b block, ahead []float32)

func newDevice(m mode, pool *pool) *device {
	d := &device{mode: m, pool: pool, pack: 1, product: m.Multiply}
	if m.precision == compute.BFloat16 {
		d.pack, d.product = 2, m.MultiplyPairs
	}
	return d
}

func (d *device) Profile() compute.Profile {
	numerics := d.Name
	if d.Name == kernel.AVX2VNNI {
		numerics = kernel.AVX2 // integer sums are exact, whichever instructions make them
	}
	if d.Name == kernel.Go {
		numerics += "-" + runtime.GOARCH // the compiler fuses multiplies and adds on only some
	}
	if d.precision == compute.Int8 && d.InRuns {
		numerics += "-sums16" // some rows are scaled further down than with VNNI
	}
	return compute.Profile{Kind: "cpu", Precision: d.precision, Numerics: numerics}
}

func (d *device) ScoreSize() compute.Size {
	return compute.Size{Texts: 256, Tokens: compute.MaxTextTokens}
}

func (d *device) Close() error {
	d.pool.close()
	return nil
}
