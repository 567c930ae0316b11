// Package kernel holds the CPU device's inner loops, once for each instruction set.
//
// A kernel works on one thread, on blocks that fit in cache, and allocates nothing. The assembly
// comes from the program in gen, which takes each kernel's signature from this file.
package kernel

//go:generate go run ./gen

// Sizes that all instruction sets share.
const (
	Unit       = 16 // divides the columns of every block that a kernel is given
	PanelWidth = 64 // the stride of a product's right operand, and the most columns it may have
	TileRows   = 6  // products are fastest on a multiple of this many rows
	RotateCols = 64 // the columns that Rotate mixes with each other
	RunWords   = 8  // divides the depth of a product in int8
)

// Block is a rectangle of 32-bit words in a row-major matrix. A word is a float32, an int32, or two
// bfloat16, two int16 or four bytes with the first lowest. With a Stride of 0, one row stands for all.
type Block struct {
	Data               []float32
	Rows, Cols, Stride int
}

// Adam is compute.AdamW.
type Adam struct {
	Decay, Beta1, Gain1, Beta2, Gain2, StepSize, Unbias, Epsilon float32
}

// Mask decides dropout: element (r, c) is kept, and multiplied by Scale, if
// compute.Mix(First + r·Stride + c) is at least Threshold.
type Mask struct {
	First, Stride, Threshold uint32
	Scale                    float32
}

// Float32 is the kernels that every instruction set has. The first block gives the shape unless a
// comment says otherwise, and an elementwise kernel may write over its input.
type Float32 struct {
	// Multiply sets c = start + a·b, where b is a panel whose rows give the depth. Each element is
	// summed in order, so it does not matter how a product is cut up. Meanwhile ahead is fetched
	// into cache.
	Multiply func(c, start, a, b Block, ahead []float32)
	// Transpose needs src's rows to be a multiple of Unit too. It takes the shape from src.
	Transpose func(dst, src Block)

	Copy    func(dst, src Block)
	Add     func(dst, a, b Block)
	Times   func(dst, a, b Block)
	Dropout func(dst, src Block, mask Mask)
	GELU    func(dst, src Block)
	// GELUSlope and TanhSlope also give the derivative.
	GELUSlope func(dst, slope, src Block)
	TanhSlope func(dst, slope, src Block)

	// Normalize scales each row of z to mean 0 and variance 1, keeps the factor in inverse, and
	// sets dst = gain·z + bias. The row live has 1 in each column but the padding, where it and z
	// have 0, and share is 1 over the number of such columns.
	Normalize func(dst, z, gain, bias, live Block, inverse []float32, share, epsilon float32)
	// NormalizeBack turns the gradient of Normalize's dst into that of its input, and adds to the
	// rows dGain and dBias.
	NormalizeBack func(grad, z, gain, live, dGain, dBias Block, inverse []float32, share float32)
	// Softmax replaces each row of p with the softmax of scale·p.
	Softmax func(p Block, scale float32)
	// SoftmaxBack turns the gradient of kept, which is p after dropout, into that of Softmax's input.
	SoftmaxBack func(grad, p, kept Block, scale float32)

	// AdamW is compute.AdamW.Apply, except that denormal numbers become zero: moments decay into
	// them, and some processors are then a hundred times slower.
	AdamW func(w, m, v, g Block, a Adam)
	// Decay gives the same weights as AdamW does when m, v and g are zero.
	Decay func(w Block, factor float32)
}

// Fetches is the most words of ahead that a product with the given rows and depth has time to fetch:
// each tile fetches one cache line in two steps.
func Fetches(rows, depth int) int { return (rows + TileRows - 1) / TileRows * (depth / 2) * Unit }

// BFloat16 is the kernels that products in bfloat16 need.
type BFloat16 struct {
	// MultiplyPairs is Multiply where the words of a and b are pairs along the depth.
	MultiplyPairs func(c, start, a, b Block, ahead []float32)
	// Narrow rounds src, which gives the shape, to pairs of neighbouring columns.
	Narrow func(dst, src Block)
	// NarrowGELU is GELU and Narrow in one pass, whose arithmetic hides the wait for dst's memory.
	NarrowGELU func(dst, src Block)
	// Interleave turns pairs of neighbouring columns into pairs of neighbouring rows: dst gives the
	// columns, and src the rows. An odd last row is paired with zeros.
	Interleave func(dst, src Block)
	// Split rounds each two rows of w to one row of pairs in high, and keeps in low what the
	// rounding lost. Join gives back exactly w.
	Split func(high, low, w Block)
	Join  func(high, low, w Block)
	// AdamWSplit is Join, AdamW and Split in one pass.
	AdamWSplit func(high, low, m, v, g Block, a Adam)
}

// Int16 is the kernels that products in int16 need. Each vector along a product's depth is scaled to
// a Euclidean length just under 2^15 before it is rounded. A dot product is at most the product of
// the lengths, so no sum overflows, however deep. A scale undoes the scaling, and is NaN if its
// vector has one.
type Int16 struct {
	// RoundRows rounds each row of src, which gives the shape, to pairs of neighbouring columns.
	RoundRows func(dst, src Block, scales []float32)
	// RoundColumns rounds each column of src, which gives the shape, to pairs of neighbouring rows.
	// An odd last row is paired with zeros.
	RoundColumns func(dst, src Block, scales []float32)
	// MultiplyInt16 is Multiply where the words of a and b are two int16 along the depth. Each sum
	// is exact, and is multiplied by its row's and its column's scale before start is added.
	MultiplyInt16 func(c, start, a, b Block, ahead, rowScales, colScales []float32)
}

// Int8 is the kernels that scoring in int8 needs. Every instruction set has them.
type Int8 struct {
	// Peaks gives, for each row, the column with the largest magnitude. It compares only the high 16
	// bits of each, and of equals takes the last. Past 65,536 columns it may give any of them.
	Peaks func(src Block, columns []int32)
	// Rotate multiplies each run of RotateCols columns, which must divide dst's, by Sylvester's
	// Hadamard matrix over 8. That keeps dot products as they are, and spreads an outlier thinly.
	Rotate func(dst, src Block)
	// Quantize scales each row of src, which gives the shape, so that its largest magnitude is Limit,
	// and rounds it to bytes with zero added. A row's element of scales undoes the scaling, and is
	// NaN if the row has one. 4·RunWords divides src's columns. With Coding.InRuns, a row is scaled to less
	// than Limit if a run's sums need that.
	Quantize func(dst, src Block, scales []float32, zero float32)
	// MultiplyQuads is Multiply where the words of c and start are int32, and those of a and b are
	// four bytes along the depth, as the set's Coding asks. With Coding.InRuns, cancel is a panel that
	// CancelZero has made from b, and the sums are as if a's zero were 0.
	MultiplyQuads func(c, start, a, b, cancel Block, ahead []float32)
	// Rescale turns the int32 in c into float32: element (r, j) becomes
	// c[r][j]·rowScales[r]·colScales[j] + bias[j] + peaks[r]·weights[columns[r]][j].
	Rescale func(c Block, rowScales []float32, colScales, bias Block, peaks []float32, columns []int32, weights Block)
}

// Coding is how a set's MultiplyQuads needs its operands quantized. The bytes of b are signed.
type Coding struct {
	InputZero float32 // Quantize's zero for a: 0 if its bytes are signed, and 128 if not
	// InRuns says that products are summed in 16 bits for RunWords at a time. As in Int16, it is the
	// operands' Euclidean lengths that keep those sums from overflowing.
	InRuns bool
}

// Limit is the largest magnitude of a signed byte that has both signs.
const Limit = 127

// Set is the kernels for one instruction set.
type Set struct {
	Name string
	Float32
	BFloat16 // zero if the instruction set has no such products
	Int16    // the same
	Int8
	Coding
	// Fast16 says that, on this processor, the set's products in 16 bits beat any in float32.
	Fast16 bool
}

// HasBFloat16 reports whether the set can multiply in bfloat16.
func (s *Set) HasBFloat16() bool { return s.MultiplyPairs != nil }

// HasInt16 reports whether the set can multiply in int16.
func (s *Set) HasInt16() bool { return s.MultiplyInt16 != nil }

// The names of the sets.
const (
	AVX512BF16 = "avx512-bf16"
	AVX512     = "avx512"
	AVX2VNNI   = "avx2-vnni"
	AVX2       = "avx2"
	NEON       = "neon"
	Go         = "go"
)

// Names lists every set, fastest first.
var Names = []string{AVX512BF16, AVX512, AVX2VNNI, AVX2, NEON, Go}

// Available lists the sets that this processor runs, fastest first.
func Available() []*Set {
	return append(native(), &Set{Name: Go, Float32: plain, Int8: plainInt8})
}
