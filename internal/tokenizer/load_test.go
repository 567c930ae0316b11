package tokenizer_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/toxpipe/toxpipe/internal/tokenizer"
)

// edited copies a fixture folder and replaces old by new in one file. With no old, new is the
// whole file; with neither, the file is removed.
func edited(t *testing.T, fixture, file, old, new string) string {
	t.Helper()
	dir := t.TempDir()
	err := os.CopyFS(dir, os.DirFS(fixtureDir(fixture)))
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(dir, file)
	if old != "" {
		data, err := os.ReadFile(path)
		if err != nil || !strings.Contains(string(data), old) {
			t.Fatalf("%s lacks %q: %v", path, old, err)
		}
		new = strings.ReplaceAll(string(data), old, new)
	}
	if new == "" {
		err = os.Remove(path)
	} else {
		err = os.WriteFile(path, []byte(new), 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestLoadRefusesByName(t *testing.T) {
	const spec, settings = "tokenizer.json", "tokenizer_config.json"
	for _, c := range []struct{ want, fixture, file, old, new string }{
		{`model "WordLevel"`, "bert-old", spec, "", `{"model": {"vocab": {"a": 0}}}`},
		{`pre-tokenizer "Whitespace, Metaspace"`, "unigram-generic", spec, `"WhitespaceSplit"`, `"Whitespace"`},
		{"prepend_scheme", "unigram-generic", spec, `"always"`, `"first"`},
		{"split: false", "unigram-generic", spec, `"split": true`, `"split": false`},
		{"Unigram with byte_fallback", "xlmr-old", spec, `"byte_fallback": false`, `"byte_fallback": true`},
		{"unk_id", "unigram-generic", spec, `"unk_id": 3`, `"unk_id": 3000`},
		{"entry 2", "xlmr-old", spec, `["<pad>", 0.0]`, `["<pad>"]`},
		{"precompiled_charsmap is damaged", "xlmr-old", spec, `"precompiled_charsmap": "`, `"precompiled_charsmap": "////`},
		{"save_pretrained", "xlmr-old", spec, "", ""},
		{`split Hangul into jamo`, "electra-korean", settings, "", ""},
		{`pre-tokenizer "Metaspace"`, "roberta-old", spec, `"ByteLevel"`, `"Metaspace"`},
		{`"NFKC"`, "bert-old", spec, `"BertNormalizer"`, `"Sequence", "normalizers": [{"type": "NFKC"}]`},
		{`post-processor "Sequence"`, "wordpiece-generic", spec, `"TemplateProcessing"`, `"Sequence"`},
		{"dropout", "roberta-old", spec, `"dropout": null`, `"dropout": 0.1`},
		{"byte_fallback", "roberta-old", spec, `"byte_fallback": false`, `"byte_fallback": true`},
		{"ignore_merges", "roberta-old", spec, `"ignore_merges": false`, `"ignore_merges": true`},
		{"use_regex", "roberta-old", spec, `"use_regex": true`, `"use_regex": false`},
		{"BertJapaneseTokenizer", "bert-plain", settings, "", `{"tokenizer_class": "BertJapaneseTokenizer"}`},
		{"BertweetTokenizer", "roberta-plain", "config.json", "", `{"tokenizer_class": "BertweetTokenizer"}`},
		{"split_special_tokens", "bert-plain", settings, "", `{"split_special_tokens": true}`},
		{"tokenizer.json is damaged", "bert-old", spec, "", `{"model": {`},
		{"tokenizer.json is damaged", "bert-old", spec, `"[PAD]": 0`, `"[PAD]": "0"`},
		{`"cat", has no whole number`, "bert-old", spec, `"cat": 8`, `"cat": null`},
		{"no vocabulary of tokens", "roberta-plain", "vocab.json", "", "[]"},
		{"no vocabulary of pieces", "xlmr-old", spec, `"vocab"`, `"words"`},
		{"a merge must be two tokens", "roberta-old", spec, `"merges": [`, `"merges": [["a"], `},
		{"negative id", "bert-old", spec, `"cat": 8`, `"cat": -8`},
		{"no vocabulary", "bert-plain", "vocab.txt", "", ""},
		{`unknown token "[UNK]"`, "bert-plain", "vocab.txt", "[UNK]", "<unk>"},
		{"merges.txt", "roberta-plain", "merges.txt", "", ""},
		{`merge 2, "q z"`, "roberta-plain", "merges.txt", "\na t\n", "\nq z\n"},
		{"the same id", "bert-plain", "added_tokens.json", "", `{"x1": 500, "x2": 500}`},
	} {
		t.Run(c.want, func(t *testing.T) {
			dir := edited(t, c.fixture, c.file, c.old, c.new)
			_, err := tokenizer.Load(dir)
			if err == nil || !strings.Contains(err.Error(), dir) || !strings.Contains(strings.ReplaceAll(err.Error(), dir, ""), c.want) {
				t.Errorf("got %v, want an error that names the folder and %s", err, c.want)
			}
		})
	}
}

func TestFormsOfOneTokenizerAgree(t *testing.T) {
	recorded := readRecorded[fixtures](t, "fixtures.json")
	for name, c := range map[string]struct{ fixture, file, old, new string }{
		"no config.json":              {"bert-plain", "config.json", "", ""},
		"CRLF in vocab.txt":           {"bert-plain", "vocab.txt", "\n", "\r\n"},
		"CRLF in merges.txt":          {"roberta-plain", "merges.txt", "\n", "\r\n"},
		"no header in merges.txt":     {"roberta-plain", "merges.txt", "#version: 0.2\n", ""},
		"a class that does not match": {"bpe-normalized", "tokenizer_config.json", "PreTrainedTokenizerFast", "ElectraTokenizer"},
	} {
		tok := load(t, edited(t, c.fixture, c.file, c.old, c.new))
		if digest(tok, recorded.Mixed, 0) != recorded.Folders[c.fixture].Mixed {
			t.Errorf("%s: the tokens differ", name)
		}
	}
}

func TestUnknownShare(t *testing.T) {
	for fixture, want := range map[string]float64{
		"electra-korean": 1.0 / 4, // 가 ##갇 [UNK] cat
		"bert-plain":     2.0 / 3,
		"xlmr-old":       2.0 / 5, // ▁ <unk> ▁ <unk> ▁cat
		"roberta-plain":  0,
	} {
		tok := load(t, fixtureDir(fixture))
		if got := tok.UnknownShare(tok.EncodeAll([]string{"가갇 ☃", "", "cat"}, 0, 1)); got != want {
			t.Errorf("%s: got %v, want %v", fixture, got, want)
		}
	}
}

// FuzzLoad changes tokenizer.json. Whatever still loads must encode without a fault.
func FuzzLoad(f *testing.F) {
	for _, fixture := range []string{"wordpiece-generic", "bpe-normalized", "unigram-generic"} {
		data, err := os.ReadFile(filepath.Join(fixtureDir(fixture), "tokenizer.json"))
		if err != nil {
			f.Fatal(err)
		}
		f.Add(data)
	}
	dir, texts := f.TempDir(), readRecorded[fixtures](f, "fixtures.json").Texts
	f.Fuzz(func(t *testing.T, data []byte) {
		if err := os.WriteFile(filepath.Join(dir, "tokenizer.json"), data, 0o600); err != nil {
			t.Fatal(err)
		}
		tok, err := tokenizer.Load(dir)
		if err != nil {
			return
		}
		for _, text := range texts {
			if ids, _ := tok.EncodeSpans(text, 0); slices.ContainsFunc(ids, func(id int32) bool { return id < 0 || int(id) >= tok.Size() }) {
				t.Errorf("%+q has the ids %v, of %d", text, ids, tok.Size())
			}
		}
	})
}

func TestByteMissingFromVocabularyIsDropped(t *testing.T) {
	tok := load(t, edited(t, "roberta-plain", "vocab.json", `"z"`, `"unused"`))
	if got, want := tok.Encode("the czat z", 0), tok.Encode("the cat ", 0); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
