package tokenizer

import (
	"math/bits"
	"unicode/utf8"
)

// sieve spares most lookups of text that is no piece, each of which would miss the processor's cache.
// It has hints by hash, so one that is set may be another text's, but one that is clear is sure.
type sieve []hint

type hint uint8

const (
	isPiece   hint = 1 << iota
	continues      // a longer piece starts with these characters
)

func newSieve(pieces map[string]int32) sieve {
	s := make(sieve, 8<<bits.Len(uint(len(pieces))))
	for piece := range pieces {
		hash := noBytes
		for i := range len(piece) {
			if i > 0 && utf8.RuneStart(piece[i]) {
				*s.at(hash) |= continues
			}
			hash = hash.add(piece[i])
		}
		*s.at(hash) |= isPiece
	}
	return s
}

func (s sieve) at(hash prefixHash) *hint { return &s[int(hash>>33)&(len(s)-1)] }

// prefixHash is that of some bytes, and can take one more.
type prefixHash uint64

const noBytes prefixHash = 1

func (h prefixHash) add(b byte) prefixHash { return (h ^ prefixHash(b)) * 0x9e3779b97f4a7c15 }
