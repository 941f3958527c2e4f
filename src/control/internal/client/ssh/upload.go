package ssh

import "io"

// partSize is how much of the program is under way to a host at once. sshd copies all that it holds each time its
// buffer grows, so a longer backlog costs it more than the decryption. Smaller parts cost the host more processes.
const partSize = 1 << 20

// upload is the copy of the program to one host, which asks for each part when it has stored the last.
type upload struct {
	program *Program                                     // nil if an installed one is run
	begin   func(size int64) (advance func(bytes int64)) // Options.Copying
	advance func(bytes int64)                            // nil until the first part
	sent    int64
}

func (u *upload) left() int64 {
	if u.program == nil {
		return 0
	}
	return u.program.size - u.sent
}

func (u *upload) sendPart(host io.Writer) error {
	if u.advance == nil {
		u.advance = u.begin(u.program.size)
	}
	size := min(u.left(), partSize)
	_, err := io.CopyN(host, io.NewSectionReader(u.program.file, u.sent, size), size)
	u.sent += size
	u.advance(size)
	return err
}

// abandon takes what was not sent off the progress bar.
func (u *upload) abandon() {
	if u.advance != nil && u.left() > 0 {
		u.advance(u.left())
	}
}
