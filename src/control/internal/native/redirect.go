package native

import (
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Redirect patches this library's import table, so that it calls the replacements in place of the named functions.
// Other libraries are not affected. It changes all entries or none.
func (l Library) Redirect(replacements map[string]uintptr) error {
	record := l.linkMap()
	slots, err := importSlots(unix.BytePtrToString(record.name), replacements)
	if err != nil {
		return err
	}
	pageSize := os.Getpagesize()
	for offset := range slots { // the loader may have made them read-only
		page := unsafe.Add(record.base, offset/pageSize*pageSize)
		if err := unix.Mprotect(unsafe.Slice((*byte)(page), pageSize), unix.PROT_READ|unix.PROT_WRITE); err != nil {
			return err
		}
	}
	for offset, replacement := range slots {
		*(*uintptr)(unsafe.Add(record.base, offset)) = replacement
	}
	return nil
}

// importSlots finds where a file keeps the addresses of those imports, and gives each such offset its replacement.
func importSlots(path string, replacements map[string]uintptr) (map[int]uintptr, error) {
	file, err := elf.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	symbols, err := file.DynamicSymbols()
	if err != nil {
		return nil, err
	}
	slots := map[int]uintptr{}
	for _, section := range file.Sections {
		loaded := section.Flags&elf.SHF_ALLOC != 0
		relocations := section.Type == elf.SHT_RELA //nolint:misspell // ELF's own name
		if !loaded || !relocations || file.Class != elf.ELFCLASS64 {
			continue
		}
		table, err := section.Data()
		if err != nil {
			return nil, err
		}
		for entry := range slices.Chunk(table, binary.Size(elf.Rela64{})) {
			offset, number := file.ByteOrder.Uint64(entry), int(elf.R_SYM64(file.ByteOrder.Uint64(entry[8:])))
			if number > 0 && replacements[symbols[number-1].Name] != 0 { // symbols lacks the null symbol
				slots[int(offset)] = replacements[symbols[number-1].Name]
			}
		}
	}
	if len(slots) < len(replacements) {
		return nil, fmt.Errorf("%s does not import them all: %w", path, errors.ErrUnsupported)
	}
	return slots, nil
}
