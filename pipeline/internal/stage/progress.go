package stage

// Progress hears of one image's progress, from many goroutines.
type Progress interface {
	// Step says what is being done now.
	Step(text string)
	// Downloaded adds to the bytes that will be downloaded, and to those that were.
	Downloaded(expected, received int64)
}

// NoProgress is a Progress that does nothing.
type NoProgress struct{}

// Step does nothing.
func (NoProgress) Step(string) {}

// Downloaded does nothing.
func (NoProgress) Downloaded(_, _ int64) {}
