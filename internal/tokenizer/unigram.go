package tokenizer

import (
	"errors"
	"math"
	"slices"
	"unicode/utf8"
)

// wordMark is how SentencePiece spells the space before a word.
const wordMark = '▁'

// unigram is XLM-R's pre-tokenizer and model: words end at white space, each gets a wordMark in
// front, and it is cut into the pieces whose scores have the highest sum.
type unigram struct {
	ids          map[string]int32
	scores       []float64 // log-probabilities, by id
	sieve        sieve
	unknown      int32
	unknownScore float64
	markWords    bool
}

func newUnigram(m modelSpec, markWords bool) (*unigram, error) {
	if m.UnkID == nil || *m.UnkID < 0 || int(*m.UnkID) >= len(m.Scores) {
		return nil, errors.New("unk_id names no piece of the vocabulary; save or download the tokenizer again")
	}
	const unknownPenalty = 10
	u := &unigram{
		ids: m.Vocab, scores: m.Scores, sieve: newSieve(m.Vocab),
		unknown: *m.UnkID, unknownScore: slices.Min(m.Scores) - unknownPenalty, markWords: markWords,
	}
	return u, nil
}

func (u *unigram) unknownID() int32 { return u.unknown }

func (u *unigram) encode(e *encoder, a aligned) {
	word := &e.prefixed
	word.reset()
	for i := 0; i < len(a.text) && !e.full(); {
		r, size := utf8.DecodeRune(a.text[i:])
		if r == wordMark || classes[r].has(space) {
			u.encodeWord(e, *word)
			word.reset()
		} else if len(word.text) == 0 && u.markWords {
			word.add(wordMark, a.origin[i])
		}
		if !classes[r].has(space) {
			word.add(r, a.origin[i])
		}
		i += size
	}
	u.encodeWord(e, *word)
}

// path is the best way to cut a word up to some byte, given by its sum and its last piece.
type path struct {
	score     float64
	id, start int32
	end       int32 // of the piece that follows; set once the whole word's path is known
}

func (u *unigram) encodeWord(e *encoder, word aligned) {
	text := word.text
	best := append(e.paths[:0], path{})
	for range text {
		best = append(best, path{score: math.Inf(-1)})
	}
	e.paths = best
	for start := 0; start < len(text); {
		// Of two paths with one sum, the first one found stays.
		offer := func(end int, id int32, score float64) {
			if score += best[start].score; score > best[end].score {
				best[end] = path{score: score, id: id, start: int32(start)}
			}
		}
		_, size := utf8.DecodeRune(text[start:])
		hash, hints := noBytes, continues
		for end := start + 1; end <= len(text) && hints&continues != 0; end++ {
			if hash = hash.add(text[end-1]); end < len(text) && !utf8.RuneStart(text[end]) {
				continue
			}
			id, ok := int32(0), false
			if hints = *u.sieve.at(hash); hints&isPiece != 0 {
				id, ok = u.ids[string(text[start:end])]
			}
			if ok {
				offer(end, id, u.scores[id])
			} else if end == start+size {
				offer(end, u.unknown, u.unknownScore)
			}
		}
		start += size
	}

	for end := int32(len(text)); end > 0; {
		start := best[end].start
		for best[end].id == u.unknown && start > 0 && best[start].id == u.unknown {
			start = best[start].start // unknown characters in a row are one token
		}
		best[start].end, end = end, start
	}
	for start := 0; start < len(text); start = int(best[start].end) {
		end := int(best[start].end)
		e.emit(best[end].id, word.slice(start, end))
	}
}
