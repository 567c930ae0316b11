package table

import (
	"testing"
	"unicode"
)

func TestPostKey(t *testing.T) {
	for post, want := range map[string]string{" So\tRUDE\n": "so rude", "Ｓo\u00a0Straße": "so strasse", " \r\n": ""} {
		if got := PostKey(post); got != want {
			t.Errorf("the key of %q is %q, want %q", post, got, want)
		}
	}
}

func TestPostKeyTreatsASCIIAlikeInAnyPost(t *testing.T) {
	for r := range rune(unicode.MaxASCII + 1) {
		post := "a" + string(r) + "B"
		if alone, mixed := PostKey(post), PostKey(post+"é"); alone+"é" != mixed {
			t.Errorf("%q has the key %q, and %q before an accent", post, alone, mixed)
		}
	}
}
