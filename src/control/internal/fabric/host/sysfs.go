package host

import (
	"io"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// maxAttribute is the page that the kernel gives a sysfs file.
const maxAttribute = 4096

// dir is a folder of a sysfs or procfs tree. A file that is missing or
// unreadable reads as empty: one bad device must not hide the others.
type dir struct {
	fsys fs.FS
	path string
}

func (d dir) sub(names ...string) dir {
	return dir{d.fsys, path.Join(d.path, path.Join(names...))}
}

// follow is sub for an entry that may be a symbolic link. Its result has the
// real path, so that two links to one device compare equal.
func (d dir) follow(name string) dir {
	target, err := fs.ReadLink(d.fsys, path.Join(d.path, name))
	switch {
	case err != nil:
		return d.sub(name)
	case path.IsAbs(target):
		return dir{d.fsys, path.Clean(target[1:])}
	}
	return d.sub(target)
}

func (d dir) exists() bool {
	info, err := fs.Stat(d.fsys, d.path)
	return err == nil && info.IsDir()
}

// names lists the entries in natural order.
func (d dir) names() []string {
	entries, _ := fs.ReadDir(d.fsys, d.path)
	names := make([]string, len(entries))
	for i, e := range entries {
		names[i] = e.Name()
	}
	slices.SortFunc(names, text.CompareNames)
	return names
}

func (d dir) read(name string) (string, error) {
	f, err := d.fsys.Open(path.Join(d.path, name))
	if err != nil {
		return "", err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxAttribute))
	return string(data), err
}

func (d dir) text(name string) string {
	content, _ := d.read(name)
	return strings.TrimSpace(text.Valid(content))
}

// linkName is the last part of a symbolic link's target, or nothing.
func (d dir) linkName(name string) string {
	target, err := fs.ReadLink(d.fsys, path.Join(d.path, name))
	if err != nil {
		return ""
	}
	return text.Valid(path.Base(target))
}

// number reads a decimal or 0x number that is not negative: sysfs writes -1 for unknown.
func (d dir) number(name string) (int, bool) {
	n, err := strconv.ParseInt(d.text(name), 0, 64)
	if err != nil || n < 0 {
		return 0, false
	}
	return int(n), true
}

// numberOrZero is number for the attributes where 0 can stand for unknown.
func (d dir) numberOrZero(name string) int {
	n, _ := d.number(name)
	return n
}

// word reads an enumeration such as "4: ACTIVE".
func (d dir) word(name string) string {
	_, word, _ := strings.Cut(d.text(name), ": ")
	return word
}

// uevent reads one KEY=value of the uevent file.
func (d dir) uevent(key string) string {
	for line := range strings.Lines(d.text("uevent")) {
		if value, ok := strings.CutPrefix(line, key+"="); ok {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
