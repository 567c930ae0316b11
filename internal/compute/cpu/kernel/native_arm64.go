package kernel

import "golang.org/x/sys/cpu"

// native needs no test for NEON, since every arm64 processor has it.
func native() []*Set {
	set := &Set{Name: NEON, Float32: float32NEON, Int8: int8NEON}
	if !cpu.ARM64.HasASIMDDP {
		set.MultiplyQuads = multiplyQuads // the same sums without SDOT
	}
	return []*Set{set}
}
