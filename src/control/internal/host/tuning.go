package host

// Tuning is the kernel's settings and limits that only the checks judge.
type Tuning struct{}
