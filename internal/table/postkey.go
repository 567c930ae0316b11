package table

import (
	"strings"
	"unicode"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// PostKey is what copies of a post share, whatever their letter case, spacing and Unicode form.
// It is empty for a blank post.
func PostKey(post string) string {
	if strings.ContainsFunc(post, func(r rune) bool { return r > unicode.MaxASCII }) {
		post = cases.Fold().String(norm.NFKC.String(post))
	} else {
		post = strings.ToLower(post) // the same, several times faster
	}
	return strings.Join(strings.Fields(post), " ")
}
