package tokenizer

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
)

const (
	tokenizerFile     = "tokenizer.json"
	settingsFile      = "tokenizer_config.json"
	specialTokensFile = "special_tokens_map.json"
	addedTokensFile   = "added_tokens.json"
	wordPieceFile     = "vocab.txt"
	bpeFile           = "vocab.json"
	mergesFile        = "merges.txt"
	modelConfigFile   = "config.json"
)

// Files names every tokenizer file that a model folder may hold. A copy of a model must carry
// along those that are there.
var Files = []string{tokenizerFile, settingsFile, specialTokensFile, addedTokensFile, wordPieceFile, bpeFile, mergesFile}

// Load reads the tokenizer of the model folder dir, as AutoTokenizer would: from tokenizer.json,
// or else from vocab.txt, or from vocab.json and merges.txt, under the settings in the other Files.
// The padding and truncation stored in tokenizer.json are ignored.
func Load(dir string) (*Tokenizer, error) {
	t, err := folder(dir).load()
	if err != nil {
		return nil, fmt.Errorf("tokenizer in %s: %w", dir, err)
	}
	return t, nil
}

type folder string

func (f folder) load() (*Tokenizer, error) {
	if err := loadUnicode(); err != nil {
		return nil, err
	}
	var c settings
	var model struct {
		Type  string `json:"model_type"`
		Class string `json:"tokenizer_class"`
	}
	if err := errors.Join(f.readJSON(settingsFile, &c), f.readJSON(modelConfigFile, &model)); err != nil {
		return nil, err
	}
	if c.SplitSpecialTokens {
		return nil, unsupported("split_special_tokens")
	}
	kind, err := classModel(cmp.Or(c.Class, model.Class), model.Type)
	if err != nil {
		return nil, err
	}

	var s *spec
	rebuild := true
	if f.has(tokenizerFile) {
		s, err = f.readSpec(&c, kind)
		// A class that does not fit the file, such as ELECTRA's over byte-level BPE, has no say.
		rebuild = err == nil && s.Model.kind() == kind
	} else {
		s, err = f.readVocabulary(kind)
	}
	if err == nil && rebuild && s.Model.kind() == wordPieceModel {
		err = c.checkHangul(s.Model.Vocab)
	}
	if err != nil {
		return nil, err
	}
	if c.AddedTokens == nil {
		if err := f.readOlderSettings(&c, s); err != nil {
			return nil, err
		}
	}
	c.apply(s, rebuild)
	t, err := s.build()
	if err != nil {
		return nil, err
	}
	t.truncateLeft = c.TruncationSide == "left"
	return t, nil
}

// readSpec reads tokenizer.json for a class that is built on the given model.
func (f folder) readSpec(c *settings, kind string) (*spec, error) {
	s := new(spec)
	if err := f.decode(tokenizerFile, s, unmarshalLarge); err != nil {
		return nil, err
	}
	readScore := roundTwice
	if kind == unigramModel && s.Model.kind() == kind {
		c.adoptXLMRoberta(s)
		readScore = roundOnce // that class has Python read the file
	}
	if err := s.check(); err != nil {
		return nil, err
	}
	return s, damaged(tokenizerFile, s.Model.readEntries(readScore))
}

// readVocabulary reads the plain files of the given model, or of whichever one is there.
func (f folder) readVocabulary(kind string) (*spec, error) {
	switch {
	case kind == unigramModel:
		return nil, fmt.Errorf("%s is missing, and sentencepiece.bpe.model is not read; load the tokenizer in transformers and call save_pretrained, which writes it", tokenizerFile)
	case kind != bpeModel && f.has(wordPieceFile):
		lines, err := f.readLines(wordPieceFile)
		vocab := make(map[string]int32, len(lines))
		for id, line := range lines {
			vocab[strings.TrimRightFunc(line, unicode.IsSpace)] = int32(id)
		}
		return &spec{Model: modelSpec{Type: wordPieceModel, Vocab: vocab}}, err
	case kind != wordPieceModel && f.has(bpeFile):
		m := modelSpec{Type: bpeModel}
		lines, err := f.readLines(mergesFile)
		for _, line := range lines {
			if !strings.HasPrefix(line, "#version") {
				m.Merges = append(m.Merges, splitMerge(line))
			}
		}
		if err := errors.Join(err, f.decode(bpeFile, &m.Entries, unmarshalLarge)); err != nil {
			return nil, err
		}
		err = damaged(bpeFile, m.readEntries(nil))
		return &spec{Model: m}, err
	}
	return nil, fmt.Errorf("no vocabulary for this model: add its %s, or %s (BERT), or %s and %s (RoBERTa); SentencePiece files are not supported",
		tokenizerFile, wordPieceFile, bpeFile, mergesFile)
}

// readOlderSettings gathers the special and added tokens of a folder whose tokenizer_config.json
// does not list them.
func (f folder) readOlderSettings(c *settings, s *spec) error {
	var ids map[string]int32
	if err := errors.Join(f.readJSON(specialTokensFile, &c.specialTokens), f.readJSON(addedTokensFile, &ids)); err != nil {
		return err
	}
	c.AddedTokens = map[int32]addedToken{}
	specials := c.all()
	for content, id := range ids {
		if other, taken := c.AddedTokens[id]; taken {
			return fmt.Errorf("%s gives %q and %q the same id; give each its own", addedTokensFile, other.Content, content)
		}
		special := slices.ContainsFunc(specials, func(t addedToken) bool { return t.Content == content })
		c.AddedTokens[id] = addedToken{Content: content, Special: special}
	}
	for _, token := range s.AddedTokens {
		c.AddedTokens[token.ID] = token
	}
	return nil
}

func (f folder) path(name string) string { return filepath.Join(string(f), name) }

func (f folder) has(name string) bool {
	_, err := os.Stat(f.path(name))
	return !errors.Is(err, fs.ErrNotExist)
}

// readJSON decodes a file over value, which stays as it is if there is no such file.
func (f folder) readJSON(name string, value any) error { return f.decode(name, value, json.Unmarshal) }

func (f folder) decode(name string, value any, unmarshal func([]byte, any) error) error {
	data, err := os.ReadFile(f.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return damaged(name, unmarshal(data, value))
}

// damaged explains the error, if there is one, from decoding the named file.
func damaged(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s is damaged (%w); save or download it again", name, err)
}

// readLines splits at line feeds alone: U+2028 and its like are tokens in some vocabularies.
func (f folder) readLines(name string) ([]string, error) {
	data, err := os.ReadFile(f.path(name))
	var lines []string
	for line := range strings.Lines(string(data)) {
		lines = append(lines, strings.TrimRight(line, "\r\n"))
	}
	return lines, err
}
