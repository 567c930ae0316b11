package tokenizer

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true), json.MatchCaseInsensitiveNames(true))

// unmarshalLarge decodes a file that holds a vocabulary, faster than encoding/json. Reading one
// is much of a short command's time.
func unmarshalLarge(data []byte, value any) error { return json.Unmarshal(data, value, lenient) }

// mergeSpec is the two tokens that a merge joins.
type mergeSpec [2]string

func splitMerge(line string) mergeSpec {
	left, right, _ := strings.Cut(line, " ")
	return mergeSpec{left, right}
}

// UnmarshalJSONFrom reads a merge in either of its forms, "a b" and ["a", "b"].
func (m *mergeSpec) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	r := reader{Decoder: d}
	if d.PeekKind() == '"' {
		*m = splitMerge(r.next('"'))
	} else {
		_, m[0], m[1], _ = r.next('['), r.next('"'), r.next('"'), r.next(']')
	}
	if r.failed {
		return errors.New("a merge must be two tokens")
	}
	return nil
}

// reader takes JSON whose form is known, token by token.
type reader struct {
	*jsontext.Decoder
	failed bool // some token was not of the kind wanted
}

func newReader(data []byte) *reader {
	return &reader{Decoder: jsontext.NewDecoder(bytes.NewBuffer(data), lenient)}
}

func (r *reader) next(want jsontext.Kind) string {
	token, err := r.ReadToken()
	r.failed = r.failed || err != nil || token.Kind() != want
	return token.String()
}

// readIDs decodes a vocabulary that gives each token its id.
func readIDs(data []byte) (map[string]int32, error) {
	r, ids := newReader(data), make(map[string]int32, bytes.Count(data, []byte(":")))
	if r.next('{'); r.failed {
		return nil, errors.New("it has no vocabulary of tokens and their ids")
	}
	for r.PeekKind() != '}' {
		token, number := r.next('"'), r.next('0')
		id, err := strconv.ParseInt(number, 10, 32)
		if r.failed || err != nil {
			return nil, fmt.Errorf("entry %d of the vocabulary, %.40q, has no whole number for its id", len(ids)+1, token)
		}
		ids[token] = int32(id)
	}
	return ids, nil
}

// readPieces decodes a Unigram vocabulary: a list of [piece, score] in the order of the ids.
func readPieces(data []byte, readScore func(string) (float64, error)) (ids map[string]int32, scores []float64, err error) {
	r, ids := newReader(data), make(map[string]int32, bytes.Count(data, []byte("[")))
	if r.next('['); r.failed {
		return nil, nil, errors.New("it has no vocabulary of pieces and their scores")
	}
	for r.PeekKind() != ']' {
		_, piece, number, _ := r.next('['), r.next('"'), r.next('0'), r.next(']')
		score, err := readScore(number)
		if r.failed || err != nil {
			return nil, nil, fmt.Errorf("entry %d of the vocabulary is not a piece and its score", len(scores)+1)
		}
		ids[piece], scores = int32(len(scores)), append(scores, score)
	}
	return ids, scores, nil
}

func roundOnce(number string) (float64, error) { return strconv.ParseFloat(number, 64) }

// roundTwice reads a number as the tokenizers library does: its digits, over a power of ten. That
// can be off in the last bit, which decides between "n nn" and "nn n".
func roundTwice(number string) (float64, error) {
	whole, fraction, _ := strings.Cut(number, ".")
	digits, err := strconv.ParseInt(whole+fraction, 10, 64)
	if err != nil {
		return roundOnce(number)
	}
	return float64(digits) / math.Pow10(len(fraction)), nil
}
