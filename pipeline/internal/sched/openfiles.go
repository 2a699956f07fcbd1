package sched

// Shares say how many of each kind may be open at once.
type Shares struct {
	// Connections counts those to all hosts, idle ones included.
	Connections int
	// Requests is for one host. It leaves connections for the others while a host hangs.
	Requests int
	// Downloads each have a file in the spool, and perhaps a second in the folder that they come from.
	Downloads int
	// Writes are blobs on their way into a folder, with two descriptors each.
	Writes int
}

// OpenFiles gives the shares of this process.
func OpenFiles() Shares { return sharesOf(limit()) }

// sharesOf leaves about a tenth for the cache, locks, name look-ups and the builder.
func sharesOf(limit int) Shares {
	return Shares{
		Connections: max(4, limit*3/8),
		Requests:    max(1, limit/8),
		Downloads:   min(max(1, limit/8), 128),
		Writes:      min(max(1, limit/32), 64),
	}
}

// plenty stands for no limit.
const plenty = 1 << 20
