package parquetfile

import "encoding/binary"

const wordLengthBytes = 4

// wordsInText is how many words are copied at once, when one of them is wanted.
const wordsInText = 64

// dictionary is the distinct texts of a column. That of the nodes may have ten thousand, of which a scan
// wants a few. So it is the page as it was stored, and only the parts that are wanted become strings.
type dictionary struct {
	// page has each word after its length.
	page []byte
	// starts has where each word's length begins, and then the page's end.
	starts []uint32
	// texts has a copy of each part of the page, once one of its words has been wanted.
	texts []string
}

// parseDictionary copies a page, whose header claims so many words.
func parseDictionary(page []byte, words int, memory *indexMemory) (dictionary, error) {
	if words < 0 || words > len(page)/wordLengthBytes {
		return dictionary{}, errPage
	}
	d := dictionary{page: memory.bytes.take(len(page)), starts: memory.starts.take(words + 1)}
	copy(d.page, page)
	at := 0
	for i := range words {
		if len(page)-at < wordLengthBytes {
			return dictionary{}, errPage
		}
		length := int(binary.LittleEndian.Uint32(page[at:]))
		at += wordLengthBytes
		if length < 0 || length > len(page)-at {
			return dictionary{}, errPage
		}
		at += length
		d.starts[i+1] = uint32(at)
	}
	if at != len(page) {
		return dictionary{}, errPage
	}
	return d, nil
}

func (d *dictionary) len() int { return max(0, len(d.starts)-1) }

func (d *dictionary) at(i int) string {
	first := i - i%wordsInText
	if d.texts == nil {
		d.texts = make([]string, (d.len()+wordsInText-1)/wordsInText)
	}
	text, from := &d.texts[i/wordsInText], d.starts[first]
	if *text == "" {
		*text = string(d.page[from:d.starts[min(first+wordsInText, d.len())]])
	}
	return (*text)[d.starts[i]-from+wordLengthBytes : d.starts[i+1]-from]
}
