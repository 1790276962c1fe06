package config

import "strings"

// didYouMean returns a sentence that suggests the nearest of names, or nothing
// if none is near.
func didYouMean(name string, names []string) string {
	const longestKey = 100
	if len(name) > longestKey {
		return ""
	}
	name = strings.NewReplacer("_", ".", "-", ".").Replace(strings.ToLower(name))
	name = strings.TrimPrefix(name, "kafka.")
	best, bestDistance := "", min(len(name)/4, 4)+1
	for _, candidate := range names {
		d := editDistance(name, candidate)
		if candidate == "log."+name || candidate == "tidemark."+name || strings.HasPrefix(candidate, name+".") && strings.Contains(name, ".") {
			d = min(d, 1)
		}
		if d < bestDistance {
			best, bestDistance = candidate, d
		}
	}
	if best == "" {
		return ""
	}
	return ". Did you mean " + best + "?"
}

// editDistance is Levenshtein's distance, in bytes.
func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
