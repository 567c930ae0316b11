package tokenizer

import (
	"bytes"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// unmarshalLarge decodes a vocabulary or its file, which take most of the time of a short command.
// It is several times faster than encoding/json.
func unmarshalLarge(data []byte, value any) error {
	return json.Unmarshal(data, value, jsontext.AllowDuplicateNames(true), json.MatchCaseInsensitiveNames(true))
}

// mergeSpec is the two tokens that a merge joins.
type mergeSpec [2]string

func splitMerge(line string) mergeSpec {
	left, right, _ := strings.Cut(line, " ")
	return mergeSpec{left, right}
}

// UnmarshalJSONFrom reads a merge in either of its forms, "a b" and ["a", "b"].
func (m *mergeSpec) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	if d.PeekKind() != '"' {
		return json.UnmarshalDecode(d, (*[2]string)(m))
	}
	line, err := d.ReadToken()
	*m = splitMerge(line.String())
	return err
}

// readPieces decodes a Unigram vocabulary: a list of [piece, score] in the order of the ids.
func readPieces(data []byte, readScore func(string) (float64, error)) (ids map[string]int32, scores []float64, err error) {
	ids = make(map[string]int32, bytes.Count(data, []byte("[")))
	d := jsontext.NewDecoder(bytes.NewBuffer(data))
	next := func(want jsontext.Kind) string {
		token, fault := d.ReadToken()
		if fault != nil || token.Kind() != want {
			err = strconv.ErrSyntax
		}
		return token.String()
	}
	for next('['); err == nil && d.PeekKind() != ']'; {
		_, piece, number, _ := next('['), next('"'), next('0'), next(']')
		score, fault := readScore(number)
		if err != nil || fault != nil {
			return nil, nil, fmt.Errorf("entry %d of the vocabulary is not a piece and its score", len(scores)+1)
		}
		ids[piece], scores = int32(len(scores)), append(scores, score)
	}
	return ids, scores, err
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
