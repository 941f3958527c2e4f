package supervisor

import "time"

const (
	// maxCrashes in a row make a crash loop.
	maxCrashes = 5
	firstDelay = 200 * time.Millisecond
	// A program that was ready for steadyAfter has shown that it can run, and starts with a clean record.
	steadyAfter = 10 * time.Second
)

// verdict is what to do about a program that ended unasked, whatever its exit status.
type verdict struct {
	crashes int // in a row, this one included
	giveUp  bool
	delay   time.Duration
}

// afterCrash is the restart policy. Served is how long the program had been ready.
func afterCrash(earlierCrashes int, served time.Duration) verdict {
	crashes := earlierCrashes + 1
	if served >= steadyAfter {
		crashes = 1
	}
	if crashes >= maxCrashes {
		return verdict{crashes: crashes, giveUp: true}
	}
	return verdict{crashes: crashes, delay: firstDelay << (crashes - 1)}
}
