package diagnose

// judgement works out what one child is.
type judgement struct {
	Child
	reporter
	weighing

	// soft means that the stated platform is a default or a slip, which no user is owed.
	soft bool
	// moved means that it will be served as another platform than it claimed.
	moved bool
	// twin means that another child claims the same.
	twin bool
	// unreadable children could not be examined; absent ones are not in the source.
	unreadable, absent bool
	// problems are those of its files, once they have been examined.
	problems []Problem
}

func newJudgement(child Child, policy Policy) *judgement {
	j := &judgement{Child: child, reporter: reporter{policy: policy}}
	declared := child.Config.Platform
	j.Verdict.Config = declared.String()
	if child.Entry != nil {
		declared = *child.Entry
		j.List = child.Entry.String()
	}
	j.weighing = weighFiles(child.Evidence, declared.Respelled(), policy)
	j.Platform, j.Executables = j.stated, j.built
	misspelt := !j.stated.Valid() || j.stated.Variant == "" && declared.Variant != "" && j.actual.Architecture == "arm"
	byteOrder := j.stated.Architecture+"le" == j.actual.Architecture
	hostOS := j.stated.Architecture == j.actual.Architecture && j.actual.OS == "linux" && j.stated.OS != "linux" &&
		(j.stated.OS != "windows" || child.Entry == nil)
	byDefault := child.Entry == nil && j.stated.Architecture == "amd64"
	j.soft = misspelt || byteOrder || hostOS || byDefault
	return j
}
