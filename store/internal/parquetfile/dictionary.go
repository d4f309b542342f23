package parquetfile

import "encoding/binary"

const wordLengthBytes = 4

// dictionary is the distinct texts of a column. That of the nodes may have ten thousand, of which a scan
// wants a few. So it is the page as it was stored, and not a string for each that the collector would have to follow.
type dictionary struct {
	// page has each word after its length.
	page string
	// starts has where each word's length begins, and then the page's end.
	starts []uint32
}

// parseDictionary copies a page, whose header claims so many words.
func parseDictionary(page []byte, claimed int) (dictionary, error) {
	starts := make([]uint32, 0, 1+max(0, min(claimed, len(page)/wordLengthBytes)))
	for at := 0; at < len(page); {
		if len(page)-at < wordLengthBytes {
			return dictionary{}, errPage
		}
		starts = append(starts, uint32(at))
		length := int(binary.LittleEndian.Uint32(page[at:]))
		at += wordLengthBytes
		if length < 0 || length > len(page)-at {
			return dictionary{}, errPage
		}
		at += length
	}
	return dictionary{string(page), append(starts, uint32(len(page)))}, nil
}

func (d *dictionary) len() int { return max(0, len(d.starts)-1) }

func (d *dictionary) at(i int) string { return d.page[d.starts[i]+wordLengthBytes : d.starts[i+1]] }
