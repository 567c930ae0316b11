package tokenizer

import (
	"bytes"
	"fmt"
	"unicode/utf8"
)

// byteBPE is GPT-2's pre-tokenizer and model, as RoBERTa uses them: a word starts as one symbol
// for each byte, and neighbours are merged in the order in which the merges were learned.
type byteBPE struct {
	byteIDs     [256]int32 // none for a byte that the vocabulary lacks, which is dropped
	merges      map[uint64]merge
	unknown     int32
	prefixSpace bool
}

type merge struct{ rank, id int32 }

const none = -1

func pair(left, right int32) uint64 { return uint64(uint32(left))<<32 | uint64(uint32(right)) }

func newByteBPE(m modelSpec, prefixSpace bool) (*byteBPE, error) {
	b := &byteBPE{merges: make(map[uint64]merge, len(m.Merges)), prefixSpace: prefixSpace}
	missing, ok := m.Vocab[m.UnkToken]
	if !ok || m.UnkToken == "" {
		missing = none
	}
	b.unknown = missing
	// The vocabulary spells a byte as itself if that is visible, and else as the next code point
	// from U+0100 on.
	standIn := rune(0x100)
	for value := range rune(256) {
		spelling := value
		if value <= ' ' || 0x7F <= value && value <= 0xA0 || value == 0xAD {
			spelling = standIn
			standIn++
		}
		if b.byteIDs[value], ok = m.Vocab[string(spelling)]; !ok {
			b.byteIDs[value] = missing
		}
	}
	for rank, entry := range m.Merges {
		left, right := entry[0], entry[1]
		leftID, hasLeft := m.Vocab[left]
		rightID, hasRight := m.Vocab[right]
		id, hasBoth := m.Vocab[left+right]
		if !hasLeft || !hasRight || !hasBoth {
			return nil, fmt.Errorf("merge %d, %q, does not join two tokens of the vocabulary into a third; take the merges and the vocabulary from the same model", rank+1, left+" "+right)
		}
		b.merges[pair(leftID, rightID)] = merge{int32(rank), id}
	}
	return b, nil
}

func (b *byteBPE) unknownID() int32 { return b.unknown }

func (b *byteBPE) encode(e *encoder, a aligned) {
	if b.prefixSpace && a.text[0] != ' ' {
		e.prefixed.text = append(append(e.prefixed.text[:0], ' '), a.text...)
		e.prefixed.origin = append(append(e.prefixed.origin[:0], a.origin[0]), a.origin...)
		a = e.prefixed
	}
	for start := 0; start < len(a.text) && !e.full(); {
		end := start + wordSize(a.text[start:])
		b.encodeWord(e, a.slice(start, end))
		start = end
	}
}

var contractions = bytes.Fields([]byte("'s 't 're 've 'm 'll 'd"))

// wordSize returns the number of bytes at the start of text that GPT-2's pattern matches:
//
//	's|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+
func wordSize(text []byte) int {
	if text[0] == '\'' {
		for _, contraction := range contractions {
			if bytes.HasPrefix(text, contraction) {
				return len(contraction)
			}
		}
	}
	const kinds = letter | number | space
	end := 0
	if text[0] == ' ' && len(text) > 1 {
		end = 1
	}
	r, _ := utf8.DecodeRune(text[end:])
	kind, last := classes[r]&kinds, 0
	for end < len(text) {
		r, size := utf8.DecodeRune(text[end:])
		if classes[r]&kinds != kind {
			if kind == space && last > 0 {
				return last // the last space is left for the word after it
			}
			break
		}
		last, end = end, end+size
	}
	return end
}

// symbol is a token in the making: the bytes of a word from start to end, in a linked list.
type symbol struct {
	id         int32
	pending    merge // with its right neighbour; the rank is none if there is no such merge
	start, end int32
	prev, next int32
}

func (b *byteBPE) encodeWord(e *encoder, word aligned) {
	symbols := e.symbols[:0]
	for i, value := range word.text {
		if id := b.byteIDs[value]; id != none {
			at := int32(len(symbols))
			symbols = append(symbols, symbol{id, merge{}, int32(i), int32(i + 1), at - 1, at + 1})
		}
	}
	e.symbols = symbols
	count := int32(len(symbols))

	offer := func(at int32) {
		s := &symbols[at]
		s.pending.rank = none
		if s.next == count {
			return
		}
		if m, ok := b.merges[pair(s.id, symbols[s.next].id)]; ok {
			s.pending = m
			e.queue.push(pair(m.rank, at))
		}
	}
	for at := range count {
		offer(at)
	}
	for len(e.queue) > 0 {
		best := e.queue.pop()
		rank, at := int32(best>>32), int32(best)
		left := &symbols[at]
		if left.pending.rank != rank {
			continue // another merge took one of the two symbols first
		}
		right := &symbols[left.next]
		left.id, left.end, left.next, right.pending.rank = left.pending.id, right.end, right.next, none
		if left.next < count {
			symbols[left.next].prev = at
		}
		if left.prev != none {
			offer(left.prev)
		}
		offer(at)
	}
	for at := int32(0); at < count; at = symbols[at].next {
		s := symbols[at]
		e.emit(s.id, word.slice(int(s.start), int(s.end)))
	}
}

// mergeQueue is a min-heap of pair(rank, position). container/heap would allocate for each entry.
type mergeQueue []uint64

func (q *mergeQueue) push(entry uint64) {
	heap := append(*q, entry)
	for i := len(heap) - 1; i > 0 && heap[i] < heap[(i-1)/2]; i = (i - 1) / 2 {
		heap[i], heap[(i-1)/2] = heap[(i-1)/2], heap[i]
	}
	*q = heap
}

func (q *mergeQueue) pop() uint64 {
	heap, last := *q, len(*q)-1
	least := heap[0]
	heap[0] = heap[last]
	for i, child := 0, 1; child < last; i, child = child, 2*child+1 {
		if child+1 < last && heap[child+1] < heap[child] {
			child++
		}
		if heap[i] <= heap[child] {
			break
		}
		heap[i], heap[child] = heap[child], heap[i]
	}
	*q = heap[:last]
	return least
}
