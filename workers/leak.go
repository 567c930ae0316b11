package workers

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/toxpipe/toxpipe/artifacts"
	"github.com/toxpipe/toxpipe/internal/table"
	"github.com/toxpipe/toxpipe/pipeline"
)

// leakedShare is the share of a held-out table's posts from which it counts as a copy of the training data.
const leakedShare = 0.9

// postSet is posts that come from one input.
type postSet struct {
	input  string
	hashes []uint64 // sorted
}

// appendHashes adds a hash for each post that is not blank.
func appendHashes(hashes []uint64, texts []string) []uint64 {
	const share = 256 // posts for one goroutine
	texts = slices.DeleteFunc(slices.Clone(texts), func(text string) bool { return strings.TrimSpace(text) == "" })
	added := make([]uint64, len(texts))
	var hashing sync.WaitGroup
	for first := 0; first < len(texts); first += share {
		hashing.Go(func() {
			for i := first; i < min(first+share, len(texts)); i++ {
				added[i] = hashText(texts[i])
			}
		})
	}
	hashing.Wait()
	return append(hashes, added...)
}

func newPostSet(input string, hashes []uint64) *postSet {
	slices.Sort(hashes)
	return &postSet{input, hashes}
}

func (s *postSet) has(hash uint64) bool {
	_, found := slices.BinarySearch(s.hashes, hash)
	return found
}

// heldPosts is a held-out table, with the words that point the user to it.
type heldPosts struct {
	*postSet
	at, what string
}

// leakCheck finds what the plan cannot see: held-out posts that are trained on, or chosen by, from
// another table. It follows the inputs' posts through the stages of one cell.
type leakCheck struct {
	held []heldPosts
	// exact holds the posts of an input, or of an output whose rows are known. Any other output is
	// in atMost, with all that its stage could pass on.
	exact  map[artifacts.Source][]*postSet
	atMost map[artifacts.Source][]*postSet
	used   map[pipeline.Use][]*postSet
}

// follow takes in a stage, with the outlines of its outputs.
func (c *leakCheck) follow(stage artifacts.Stage, spec pipeline.Spec, outputs map[string]outline) {
	var passed, excluded []*postSet
	for _, port := range spec.Ports {
		for _, source := range stage.In[port.Name] {
			name, _, _ := strings.Cut(string(source), "@")
			sets, exact := c.exact[artifacts.Source(name)]
			if !exact {
				sets = c.atMost[artifacts.Source(name)]
			}
			switch {
			case port.Type != artifacts.Table:
			case port.Use != pipeline.Excludes:
				passed, c.used[port.Use] = union(passed, sets), union(c.used[port.Use], sets)
			case exact:
				excluded = append(excluded, sets...)
			}
		}
	}
	for _, out := range excluded {
		for i, set := range passed {
			passed[i] = &postSet{set.input, slices.DeleteFunc(slices.Clone(set.hashes), out.has)}
		}
	}
	for _, output := range spec.Outputs {
		source, file := artifacts.Source(stage.Name+"."+output.Name), outputs[output.Name].file
		if file == nil {
			c.atMost[source] = passed
			continue
		}
		own := newPostSet("", appendHashes(nil, postsOf(file).originals()))
		for _, set := range passed { // so that a leak is traced to its input
			c.exact[source] = append(c.exact[source], &postSet{set.input, slices.DeleteFunc(slices.Clone(own.hashes), func(hash uint64) bool { return !set.has(hash) })})
		}
		if output.HeldOut {
			c.held = append(c.held, heldPosts{own, fmt.Sprintf("stage %q", stage.Name), fmt.Sprintf("output %q", source)})
		}
	}
}

func union(sets, more []*postSet) []*postSet {
	for _, set := range more {
		if !slices.Contains(sets, set) {
			sets = append(sets, set)
		}
	}
	return sets
}

// judge refuses a held-out table that is nearly all used posts, and notes fewer.
func (c *leakCheck) judge(note func(string)) error {
	for _, held := range c.held {
		shared, uses := map[uint64]pipeline.Use{}, []string{} // a post counts under its first use
		for _, use := range []pipeline.Use{pipeline.Trains, pipeline.Chooses} {
			var names []string
			for _, set := range c.used[use] {
				for _, hash := range held.hashes {
					if first, seen := shared[hash]; (!seen || first == use) && set.has(hash) {
						shared[hash], names = use, append(names, set.input)
					}
				}
			}
			if slices.Sort(names); names != nil {
				verb := map[pipeline.Use]string{pipeline.Trains: "trained on", pipeline.Chooses: "used to choose"}[use]
				uses = append(uses, fmt.Sprintf("%s (%s)", verb, table.Quote(slices.Compact(names))))
			}
		}
		count := len(slices.DeleteFunc(slices.Clone(held.hashes), func(hash uint64) bool { return shared[hash] == pipeline.Reads }))
		if count == 0 {
			continue
		}
		overlap := fmt.Sprintf("the held-out %s shares %d of its %d posts with data that is %s", held.what, count, len(held.hashes), strings.Join(uses, " or "))
		if float64(count) >= leakedShare*float64(len(held.hashes)) {
			return pipeline.Mistakef("%s: %s, so it is not held out; take those posts out of that data, or hold out other posts. "+
				"To take them out, list the held-out table at the port `without` of an exclude stage, or of the pseudo-label stage", held.at, overlap)
		}
		note(overlap)
	}
	return nil
}
