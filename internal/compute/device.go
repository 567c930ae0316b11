// Package compute is the narrow interface between a model and the hardware.
//
// A model describes itself once as a [Graph] of a few fused ops. A [Device] builds the graph into a
// [Network], which owns the weights, the optimizer's state and every buffer, and runs whole steps.
// Seeing the whole graph lets a back end plan memory ahead, fuse across ops and replay recorded
// launches. Package reference defines what each op computes; package check holds the others to it.
package compute

import "errors"

// Precision is the number format of a device's matrix products. Weights, the optimizer's state,
// logits and the loss are float32 in any that trains.
type Precision string

// The precisions that devices offer.
const (
	Float32  Precision = "float32"
	BFloat16 Precision = "bfloat16"
	Int16    Precision = "int16" // on a CPU; as fast as bfloat16 where that is missing, and closer to float32
	Int8     Precision = "int8"  // on a CPU, for scoring only; its networks keep rounded weights, and refuse Read
)

// ErrInt8Training is the error for training in Int8.
var ErrInt8Training = errors.New("int8 is for scoring only; train in another precision, " +
	"and give `precision: int8` to a stage that scores, or --precision int8 to `toxpipe predict`")

// Profile names everything that decides a device's rounding. Equal profiles give equal bytes.
type Profile struct {
	Kind      string    // "cpu" or "cuda"
	Precision Precision // of matrix products
	Numerics  string    // the instruction set, or the GPU model and its libraries
}

// String joins the profile's parts, as manifests and snapshots record it.
func (p Profile) String() string { return p.Kind + "/" + string(p.Precision) + "/" + p.Numerics }

// Size bounds a batch.
type Size struct {
	Texts  int
	Tokens int // of all texts together
}

// Limits are the largest batches that a network will be given.
type Limits struct {
	Train   Size // zero for a network that only scores: it then holds no optimizer state
	Score   Size
	Longest int // tokens in the longest text; at most MaxTextTokens
	// Accumulates allows Update.Hold, at the cost of one more array for each parameter.
	Accumulates bool
	// WriteOnly lets a network refuse Read, and so keep no more of its weights than it multiplies by.
	WriteOnly bool
}

// MaxTextTokens is the longest text that any device attends over.
const MaxTextTokens = 1024

// ErrOutOfMemory is wrapped by errors that a smaller batch or model would avoid. The device stays usable.
var ErrOutOfMemory = errors.New("the device is out of memory")

// Device is one slot's share of a CPU or a GPU. It and its networks serve one goroutine at a time.
type Device interface {
	Profile() Profile
	// ScoreSize is the batch that scores fastest. It holds MaxTextTokens or more, and depends on
	// the profile alone.
	ScoreSize() Size
	// Build allocates a network with all parameters and moments zero.
	Build(g *Graph, limits Limits) (Network, error)
	Close() error
}

// Part is one of the arrays that are kept for a parameter.
type Part int

// The parts of a parameter. Only a network that trains has the moments.
const (
	Weights Part = iota
	FirstMoment
	SecondMoment
)

// Network is a graph that is ready to run.
//
// Its results depend only on the profile, the limits and the calls made: not on thread count or
// timing. While no gradient is held, all of its state is in the parts, and Read, Score and Wait
// change no later result, so a new network that is given every part carries on with the same bytes.
//
// Score and Train may return before the work is done. They are finished with the batch when they
// return, and have filled in their last argument when Wait returns. Calls take effect in order.
type Network interface {
	// Write sets a part from values in row-major order, which it does not keep.
	Write(p Param, part Part, values []float32) error
	// Read copies a part to values in row-major order.
	Read(p Param, part Part, values []float32) error
	// Score runs the graph without dropout, and gives logits [rows, classes]; see Graph.Rows.
	Score(b Batch, logits []float32) error
	// Train runs the graph with dropout, forward and backward, updates every parameter, and gives
	// the loss from before the update: -Σ targets · log softmax(logits), over rows and classes.
	Train(b Batch, u Update, loss *float32) error
	Wait() error
	Close() error
}

// Housing is a Network that keeps some weights in row-major order, in memory that its caller can reach.
type Housing interface {
	// Home is where a parameter's weights lie, or nil. Filling that in and passing it to Write, before
	// any other call for the parameter, spares a buffer as large as an embedding table.
	Home(p Param) []float32
}

// Batch is one or more texts, packed end to end with no padding. No text is empty.
type Batch struct {
	IDs       []int32 // [tokens] rows of the word table
	Positions []int32 // [tokens] rows of the position table, if there is one
	Starts    []int32 // [texts+1] text i is tokens Starts[i] to Starts[i+1]
	// Targets is shaped as the logits, for Train only. It carries the loss's weights too: for a mean
	// over hard labels, each row holds one 1/rows, and a row of zeros does not count.
	Targets []float32
}

// Size counts the batch's texts and tokens.
func (b Batch) Size() Size { return Size{Texts: len(b.Starts) - 1, Tokens: len(b.IDs)} }

// Holds reports whether a batch of the other size is within this one.
func (s Size) Holds(other Size) bool { return other.Texts <= s.Texts && other.Tokens <= s.Tokens }

// Max is the smallest size that holds both.
func (s Size) Max(other Size) Size {
	return Size{Texts: max(s.Texts, other.Texts), Tokens: max(s.Tokens, other.Tokens)}
}

// Rows is how many rows a tensor with the extent has in a batch of this size.
func (s Size) Rows(e Extent) int {
	if e == PerText {
		return s.Texts
	}
	return s.Tokens
}
