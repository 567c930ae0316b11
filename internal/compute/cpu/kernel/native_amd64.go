package kernel

import (
	"github.com/klauspost/cpuid/v2"
	"golang.org/x/sys/cpu"
)

// Both products take a's bytes as unsigned.
var (
	codingVNNI = Coding{InputZero: 128}
	codingAVX2 = Coding{InputZero: 128, InRuns: true}
)

func native() []*Set {
	var sets []*Set
	if cpu.X86.HasAVX512F && cpu.X86.HasAVX512DQ && cpu.X86.HasAVX512VL {
		set := Set{Name: AVX512, Float32: float32AVX512, Int8: int8AVX512, Coding: codingVNNI}
		if !cpu.X86.HasAVX512VNNI {
			set.Quantize, set.MultiplyQuads, set.Coding = int8AVX2.Quantize, int8AVX2.MultiplyQuads, codingAVX2
		}
		if cpu.X86.HasAVX512BF16 {
			pairs := set
			// Intel's processors issue VDPBF16PS at half the rate of a multiply-add, or less.
			pairs.Name, pairs.BFloat16, pairs.Fast16 = AVX512BF16, bfloat16AVX512, cpuid.CPU.VendorID != cpuid.Intel
			sets = append(sets, &pairs)
		}
		if cpu.X86.HasAVX512VNNI {
			set.Int16, set.Fast16 = int16AVX512, true
		}
		sets = append(sets, &set)
	}
	if cpu.X86.HasAVX2 && cpu.X86.HasFMA {
		if cpu.X86.HasAVXVNNI {
			sets = append(sets, &Set{Name: AVX2VNNI, Float32: float32AVX2, Int16: int16AVX2VNNI, Int8: int8AVX2VNNI, Coding: codingVNNI, Fast16: true})
		}
		// Haswell and Zen 2 have one integer multiplier to two for floats. VAES marks Ice Lake, Zen 3 and
		// all later ones, but some hypervisors hide Zen 3's.
		const zen3 = 0x19
		fast := cpuid.CPU.Has(cpuid.VAES) || cpuid.CPU.VendorID == cpuid.AMD && cpuid.CPU.Family >= zen3
		sets = append(sets, &Set{Name: AVX2, Float32: float32AVX2, Int16: int16AVX2, Int8: int8AVX2, Coding: codingAVX2, Fast16: fast})
	}
	return sets
}
