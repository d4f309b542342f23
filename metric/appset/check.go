package appset

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// ParseStrict is Parse for text that an application wrote. The tags may be in any order.
func ParseStrict(instance string) (name string, tags map[string]string, err error) {
	name, list, tagged := strings.Cut(instance, "{")
	if err := CheckName(name); err != nil {
		return "", nil, err
	}
	tags = map[string]string{}
	if !tagged {
		return name, tags, nil
	}
	list, closed := strings.CutSuffix(list, "}")
	if !closed {
		return "", nil, errors.New("the tags lack their closing }")
	}
	for pair := range strings.SplitSeq(list, ",") {
		if err := AddTag(tags, pair); err != nil {
			return "", nil, err
		}
	}
	return name, tags, nil
}

// AddTag adds a tag that is written as KEY=VALUE.
func AddTag(tags map[string]string, pair string) error {
	key, value, _ := strings.Cut(pair, "=")
	if err := CheckName(key); err != nil {
		return fmt.Errorf("tag %q: %w", pair, err)
	}
	forbidden := func(r rune) bool { return strings.ContainsRune("{},=", r) || !unicode.IsPrint(r) }
	if value == "" || !utf8.ValidString(value) || strings.ContainsFunc(value, forbidden) {
		return fmt.Errorf("tag %q must be KEY=VALUE, with a value of printable UTF-8 and none of { } , =", pair)
	}
	if _, repeated := tags[key]; repeated {
		return fmt.Errorf("tag %q is given twice", key)
	}
	if key == RankTag && !isRank(value) {
		return fmt.Errorf("tag %q must be a whole number from 0 to 999999999, with no leading zero", pair)
	}
	tags[key] = value
	return nil
}

// CheckName reports why name cannot name a series or a tag.
func CheckName(name string) error {
	valid := name != ""
	for i, r := range name {
		letter := r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z'
		valid = valid && (letter || i > 0 && strings.ContainsRune("0123456789_.:/-", r))
	}
	if !valid {
		return fmt.Errorf("name %q must start with a letter from A to Z, and go on with letters, digits or _ . : / -", name)
	}
	return nil
}

func isRank(text string) bool {
	return len(text) <= 9 && strings.Trim(text, "0123456789") == "" && (text == "0" || text[0] != '0')
}
