package hostlist

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Format writes names as Slurm does, such as "login,n[001-128,130]".
func Format(names []string) string {
	numbers := map[string][]string{}
	var parts []string
	for _, name := range names {
		const mostDigits = 9
		if stem := strings.TrimRight(name, "0123456789"); stem == name || len(name)-len(stem) > mostDigits {
			parts = append(parts, name)
		} else {
			numbers[stem] = append(numbers[stem], name[len(stem):])
		}
	}
	for stem, list := range numbers {
		if len(list) == 1 {
			parts = append(parts, stem+list[0])
		} else {
			parts = append(parts, stem+"["+rangesOf(list)+"]")
		}
	}
	slices.Sort(parts)
	return strings.Join(parts, ",")
}

// rangesOf joins runs of numbers. Leading zeros count, so 08 does not run on to 9.
func rangesOf(numbers []string) string {
	slices.SortFunc(numbers, func(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) })
	var ranges []string
	for len(numbers) > 0 {
		first, length := numbers[0], 1
		start, _ := strconv.Atoi(first) // it is a few digits
		for length < len(numbers) && numbers[length] == fmt.Sprintf("%0*d", len(first), start+length) {
			length++
		}
		if length > 1 {
			first += "-" + numbers[length-1]
		}
		ranges, numbers = append(ranges, first), numbers[length:]
	}
	return strings.Join(ranges, ",")
}

// Compare orders names, with runs of digits as numbers, so that n9 comes before n10.
func Compare(a, b string) int {
	x, y := a, b
	for x != "" && y != "" {
		m, n := leadingDigits(x), leadingDigits(y)
		order := 0
		if m == 0 || n == 0 {
			order, m, n = cmp.Compare(x[0], y[0]), 1, 1
		} else {
			p, q := strings.TrimLeft(x[:m], "0"), strings.TrimLeft(y[:n], "0")
			order = cmp.Or(cmp.Compare(len(p), len(q)), strings.Compare(p, q))
		}
		if order != 0 {
			return order
		}
		x, y = x[m:], y[n:]
	}
	return cmp.Or(cmp.Compare(len(x), len(y)), strings.Compare(a, b))
}

func leadingDigits(text string) int {
	n := 0
	for n < len(text) && isDigit(text[n]) {
		n++
	}
	return n
}
