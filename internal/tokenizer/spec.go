package tokenizer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// spec describes a tokenizer in the form of tokenizer.json, less its padding, truncation and decoder.
type spec struct {
	AddedTokens   []addedToken      `json:"added_tokens"`
	Normalizer    *normalizerSpec   `json:"normalizer"`
	PreTokenizer  *preTokenizerSpec `json:"pre_tokenizer"`
	Model         modelSpec         `json:"model"`
	PostProcessor *processorSpec    `json:"post_processor"`
}

type normalizerSpec struct {
	Type               string `json:"type"`
	CleanText          bool   `json:"clean_text"`
	HandleChineseChars bool   `json:"handle_chinese_chars"`
	StripAccents       *bool  `json:"strip_accents"` // default: as Lowercase
	Lowercase          bool   `json:"lowercase"`

	CharMap     []byte           `json:"precompiled_charsmap"`
	Normalizers []normalizerSpec `json:"normalizers"`
}

type preTokenizerSpec struct {
	Type           string `json:"type"`
	AddPrefixSpace *bool  `json:"add_prefix_space"` // default true
	UseRegex       *bool  `json:"use_regex"`        // default true

	Replacement   string `json:"replacement"`
	PrependScheme string `json:"prepend_scheme"` // default: as AddPrefixSpace
	Split         *bool  `json:"split"`          // default true

	Steps []preTokenizerSpec `json:"pretokenizers"`
}

// name is the type, or the types of a sequence's steps.
func (p preTokenizerSpec) name() string {
	var names []string
	for _, step := range p.Steps {
		names = append(names, step.Type)
	}
	return cmp.Or(strings.Join(names, ", "), p.Type)
}

func (p preTokenizerSpec) addsPrefix() bool {
	if len(p.Steps) > 0 {
		return p.Steps[len(p.Steps)-1].addsPrefix()
	}
	return valueOr(p.AddPrefixSpace, true) && p.PrependScheme != "never"
}

type modelSpec struct {
	Type                    string           `json:"type"`  // old files have none
	Entries                 jsontext.Value   `json:"vocab"` // in the form of the type; readEntries makes Vocab and Scores of it
	Vocab                   map[string]int32 `json:"-"`
	UnkToken                string           `json:"unk_token"`
	ContinuingSubwordPrefix string           `json:"continuing_subword_prefix"`
	MaxInputCharsPerWord    int              `json:"max_input_chars_per_word"`

	Scores []float64 `json:"-"`
	UnkID  *int32    `json:"unk_id"`

	Merges          []mergeSpec `json:"merges"`
	Dropout         float64     `json:"dropout"`
	EndOfWordSuffix string      `json:"end_of_word_suffix"`
	FuseUnk         bool        `json:"fuse_unk"`
	ByteFallback    bool        `json:"byte_fallback"`
	IgnoreMerges    bool        `json:"ignore_merges"`
}

type processorSpec struct {
	Type           string `json:"type"`
	TrimOffsets    bool   `json:"trim_offsets"`
	AddPrefixSpace bool   `json:"add_prefix_space"`

	// BertProcessing and RobertaProcessing give a token and its id.
	CLS [2]any `json:"cls"`
	SEP [2]any `json:"sep"`

	// TemplateProcessing has pieces that are each a "SpecialToken" or the "Sequence".
	Single        []map[string]struct{ ID string } `json:"single"`
	SpecialTokens map[string]struct{ IDs []int32 } `json:"special_tokens"`
}

// The models of tokenizer.json that are supported.
const (
	wordPieceModel = "WordPiece"
	bpeModel       = "BPE"
	unigramModel   = "Unigram"
)

func unsupported(feature string) error {
	return fmt.Errorf("%s is not supported; choose a model with a WordPiece (BERT), byte-level BPE (RoBERTa) or Unigram (XLM-R) tokenizer", feature)
}

// kind returns the model's type, which an old file shows only by its fields.
func (m modelSpec) kind() string {
	switch {
	case m.Type != "":
		return m.Type
	case m.Merges != nil:
		return bpeModel
	case m.MaxInputCharsPerWord > 0:
		return wordPieceModel
	case m.UnkID != nil:
		return unigramModel
	}
	return "WordLevel"
}

func (m *modelSpec) readEntries(readScore func(string) (float64, error)) (err error) {
	if m.kind() == unigramModel {
		m.Vocab, m.Scores, err = readPieces(m.Entries, readScore)
		return err
	}
	m.Vocab, err = readIDs(m.Entries)
	return err
}

// check refuses a model, pre-tokenizer or normalizer that is not implemented.
func (s *spec) check() error {
	m, pre := s.Model, cmp.Or(s.PreTokenizer, &preTokenizerSpec{Type: "none"})
	kind := m.kind()
	wantPre, ok := map[string]string{wordPieceModel: "BertPreTokenizer", bpeModel: "ByteLevel", unigramModel: "WhitespaceSplit, Metaspace"}[kind]
	if !ok {
		return unsupported(fmt.Sprintf("the model %q", kind))
	}
	if pre.name() != wantPre || kind == unigramModel && len(pre.Steps) != 2 {
		return unsupported(fmt.Sprintf("%s with the pre-tokenizer %q", kind, pre.name()))
	}
	if n := s.Normalizer; n != nil && n.Type != "BertNormalizer" && n.Type != "Precompiled" {
		names := []string{n.Type}
		for _, step := range n.Normalizers {
			names = append(names, step.Type)
		}
		return unsupported(fmt.Sprintf("the normalizer %q", names))
	}
	type option struct {
		name string
		set  bool
	}
	var options []option
	switch kind {
	case unigramModel:
		marks := pre.Steps[1]
		options = []option{
			{"byte_fallback", m.ByteFallback},
			{"a replacement other than " + string(wordMark), marks.Replacement != string(wordMark)},
			{"prepend_scheme: first", marks.PrependScheme == "first"},
			{"split: false", !valueOr(marks.Split, true)},
		}
	case bpeModel:
		options = []option{
			{"dropout", m.Dropout != 0},
			{"continuing_subword_prefix", m.ContinuingSubwordPrefix != ""},
			{"end_of_word_suffix", m.EndOfWordSuffix != ""},
			{"fuse_unk", m.FuseUnk && m.UnkToken != ""},
			{"byte_fallback", m.ByteFallback},
			{"ignore_merges", m.IgnoreMerges},
			{"use_regex: false", !valueOr(pre.UseRegex, true)},
		}
	}
	for _, option := range options {
		if option.set {
			return unsupported(kind + " with " + option.name)
		}
	}
	return nil
}

// numberAddedTokens gives each added token the id that the tokenizers library does, whatever its
// file says: the one in the vocabulary, or else the next after it. Of two tokens with the same
// content, the later one's options hold.
func (s *spec) numberAddedTokens() {
	var numbered []addedToken
	index := map[string]int{}
	next := int32(max(len(s.Model.Vocab), len(s.Model.Scores)))
	for _, token := range s.AddedTokens {
		if token.Content == "" {
			continue
		}
		if at, seen := index[token.Content]; seen {
			token.ID = numbered[at].ID
			numbered[at] = token
			continue
		}
		var known bool
		if token.ID, known = s.Model.Vocab[token.Content]; !known {
			token.ID = next
		}
		next = max(next, token.ID+1)
		index[token.Content] = len(numbered)
		numbered = append(numbered, token)
	}
	s.AddedTokens = numbered
}

// build makes the tokenizer of a spec that has passed check and has its added tokens numbered.
func (s *spec) build() (t *Tokenizer, err error) {
	t = new(Tokenizer)
	switch s.Model.kind() {
	case bpeModel:
		t.model, err = newByteBPE(s.Model, s.PreTokenizer.addsPrefix())
	case unigramModel:
		t.model, err = newUnigram(s.Model, s.PreTokenizer.addsPrefix())
	default:
		t.model, err = newWordPiece(s.Model)
	}
	if err != nil {
		return nil, err
	}
	if t.template, err = s.PostProcessor.template(); err != nil {
		return nil, err
	}
	if t.normalizer, err = s.Normalizer.build(); err != nil {
		return nil, err
	}

	ids := slices.Concat(t.template.before, t.template.after)
	e := new(encoder)
	for _, token := range s.AddedTokens {
		ids = append(ids, token.ID)
		if token.matchesNormalized() {
			e.raw.set(token.Content)
			t.normalizedTokens.add(string(t.normalizer.apply(e, e.raw).text), token)
		} else {
			t.rawTokens.add(token.Content, token)
		}
	}
	for _, id := range s.Model.Vocab {
		ids = append(ids, id)
	}
	if len(s.Model.Vocab) == 0 || slices.Min(ids) < 0 {
		return nil, errors.New("the vocabulary is empty or has a negative id; save or download the tokenizer again")
	}
	t.size = int(slices.Max(ids)) + 1
	return t, nil
}

func (n *normalizerSpec) build() (normalizer, error) {
	switch {
	case n == nil:
		return bertNormalizer{}, nil
	case n.Type == "Precompiled":
		return newCharMap(n.CharMap)
	}
	return bertNormalizer{n.CleanText, n.HandleChineseChars, valueOr(n.StripAccents, n.Lowercase), n.Lowercase}, nil
}

// precompiled returns the first step of that type, if there is one.
func (n *normalizerSpec) precompiled() *normalizerSpec {
	if n == nil || n.Type == "Precompiled" {
		return n
	}
	if at := slices.IndexFunc(n.Normalizers, func(step normalizerSpec) bool { return step.Type == "Precompiled" }); at >= 0 {
		return &n.Normalizers[at]
	}
	return nil
}

func (p *processorSpec) template() (template, error) {
	if p == nil {
		return template{}, nil
	}
	t := template{trimSpans: p.TrimOffsets, keepPrefix: p.AddPrefixSpace}
	switch p.Type {
	case "ByteLevel":
	case "BertProcessing", "RobertaProcessing":
		cls, hasCLS := p.CLS[1].(float64)
		sep, hasSEP := p.SEP[1].(float64)
		if !hasCLS || !hasSEP {
			return t, errors.New("the post-processor lacks the id of its cls or sep token; save or download the tokenizer again")
		}
		t.before, t.after = []int32{int32(cls)}, []int32{int32(sep)}
	case "TemplateProcessing":
		side, texts := &t.before, 0
		for _, piece := range p.Single {
			if _, isText := piece["Sequence"]; isText {
				side = &t.after
				texts++
				continue
			}
			name := piece["SpecialToken"].ID
			special, ok := p.SpecialTokens[name]
			if !ok {
				return t, fmt.Errorf("the post-processor lacks the id of %q; save or download the tokenizer again", name)
			}
			*side = append(*side, special.IDs...)
		}
		if texts != 1 {
			return t, unsupported(fmt.Sprintf("a template that holds the text %d times", texts))
		}
	default:
		return t, unsupported(fmt.Sprintf("the post-processor %q", p.Type))
	}
	return t, nil
}

func valueOr(value *bool, fallback bool) bool {
	if value == nil {
		return fallback
	}
	return *value
}
