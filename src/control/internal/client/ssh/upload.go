package ssh

import "io"

// partSize is how much of the program is under way to a host at once. sshd copies all that it holds each time its
// buffer grows, so a longer backlog costs it more than the decryption. Smaller parts cost the host more processes.
const partSize = 1 << 20

// upload is the copy of the program to one host, which asks for each part when it has stored the last.
type upload struct {
	data    io.Reader
	left    int64
	advance func(bytes int64) // moves the progress bar
}

func (u *upload) sendPart(host io.Writer) error {
	size := min(u.left, partSize)
	_, err := io.CopyN(host, u.data, size)
	u.left -= size
	u.advance(size)
	return err
}

// abandon takes what was not sent off the progress bar.
func (u *upload) abandon() { u.advance(u.left) }
