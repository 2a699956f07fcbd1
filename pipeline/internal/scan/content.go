package scan

import (
	"bufio"
	"bytes"
	"cmp"
	"debug/elf"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/pipeline/internal/scan/dynamic"
	"github.com/fixarch/fixarch/platforms"
)

// The limits on what is kept of files' contents. Past them an image is not
// refused: what depends on the file is reported as unverified.
const (
	MaxScriptBytes = 128 << 10
	// MaxSystemFileBytes is for the user database and the loaders' settings.
	MaxSystemFileBytes = 4 << 20
	// MaxLayerBytes bounds, for one layer, each of three sums: its scripts, its
	// system files, and the names in its dynamic sections.
	MaxLayerBytes = 16 << 20
)

// sniffBytes is as much of a file as Linux reads to choose how to start it.
const sniffBytes = 256

// contentReader reads the regular files of one layer. It cannot know which of
// them an image will start, so it keeps all that might matter.
type contentReader struct {
	file      *bufio.Reader
	collector dynamic.Collector
	// The bytes that have been kept so far.
	scripts, systemFiles, names int64
}

func (c *contentReader) read(r io.Reader, record record, size int64) (*Content, error) {
	folder, name := path.Split(record.path)
	c.file.Reset(r)
	head, err := c.file.Peek(int(min(size, sniffBytes)))
	switch {
	case err != nil:
		return nil, err
	case bytes.HasPrefix(head, []byte(elf.ELFMAG)):
		return c.readELF(size)
	case isSystemFile(name):
		return c.readText(size, MaxSystemFileBytes, &c.systemFiles)
	case mayBeShell(folder, name, record.mode, head), isForS6(folder, name, head):
		return c.readText(size, MaxScriptBytes, &c.scripts)
	case size <= MaxScriptBytes && mayBeForSupervisord(name):
		return c.readSupervisordFile(size)
	}
	code, err := platforms.ReadExecutable(c.file, size)
	if code == nil {
		return nil, err
	}
	return &Content{Code: code}, err
}

func (c *contentReader) readELF(size int64) (*Content, error) {
	file := io.TeeReader(c.file, &c.collector)
	code, err := platforms.ReadExecutable(file, size)
	if err != nil {
		return nil, err
	}
	loadable := !code.Object && code.Damage == ""
	if loadable {
		_, err = io.Copy(io.Discard, file)
	}
	info := c.collector.Finish()
	if !loadable || info == nil {
		return &Content{Code: code}, err
	}
	// Only the collector can follow program headers that a tool moved to the end.
	code.Interpreter = cmp.Or(info.Interpreter, code.Interpreter)
	c.names += int64(info.Size())
	if c.names > MaxLayerBytes {
		info = &dynamic.Info{MaxPageSize: info.MaxPageSize, Incomplete: true}
	}
	return &Content{Code: code, Dynamic: info}, err
}

func (c *contentReader) readText(size, limit int64, kept *int64) (*Content, error) {
	if size > limit || *kept+size > MaxLayerBytes {
		code, err := platforms.ReadExecutable(c.file, size)
		return &Content{Code: code, TextState: TextPastLimit}, err
	}
	*kept += size
	if size > chunkBytes {
		c.collector.Grow(4 * size) // it is copied on its way into a chunk
	}
	text := make([]byte, size)
	if _, err := io.ReadFull(c.file, text); err != nil {
		return nil, err
	}
	code, err := platforms.ReadExecutable(bytes.NewReader(text), size)
	return &Content{Code: code, Text: string(text), TextState: TextKept}, err
}

// readSupervisordFile keeps a file of settings if it is supervisord's, whose files can have any name and place.
func (c *contentReader) readSupervisordFile(size int64) (*Content, error) {
	before := c.scripts
	content, err := c.readText(size, MaxScriptBytes, &c.scripts)
	if err != nil || content.TextState != TextKept || supervisordSection.MatchString(content.Text) {
		return content, err
	}
	c.scripts = before
	if content.Code == nil {
		return nil, nil
	}
	return &Content{Code: content.Code}, nil
}

var supervisordSection = regexp.MustCompile(`\[(supervisord\]|(fcgi-)?program:|eventlistener:)`)

func mayBeForSupervisord(name string) bool {
	return slices.Contains([]string{".conf", ".ini", ".cfg"}, path.Ext(name))
}

// isForS6 reports whether a file is in execline, the language of s6's services.
func isForS6(folder, name string, head []byte) bool {
	line, _, _ := bytes.Cut(head, []byte("\n"))
	return bytes.HasPrefix(line, []byte("#!")) && bytes.Contains(line, []byte("execlineb")) ||
		name == "up" && strings.Contains(folder, "/s6-rc.d/")
}

// isSystemFile goes by the name alone, since /etc may be a link, and a loader may have a prefix of its own.
func isSystemFile(name string) bool {
	switch name {
	case "passwd", "group", "ld.so.cache", "ld.so.preload":
		return true
	}
	return strings.HasPrefix(name, "ld-musl-") && strings.HasSuffix(name, ".path")
}

var (
	shellLine = regexp.MustCompile(`^#!.*[/ \t](a|ba|da)?sh([ \t\r\n]|$)`)
	// sourcedSuffixes end the names of files that scripts usually read with "." or "source".
	sourcedSuffixes = []string{"sh", "env", "environment", "envvars", "profile", "activate", "functions", "shrc"}
)

// mayBeShell reports whether a shell may run or source a file.
func mayBeShell(folder, name string, mode uint16, head []byte) bool {
	if bytes.HasPrefix(head, []byte("#!")) {
		return shellLine.Match(head)
	}
	if bytes.IndexByte(head, 0) >= 0 {
		return false
	}
	sourced := slices.ContainsFunc(sourcedSuffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
	// A shell also runs an executable file that has no #! line.
	bareCommand := mode&0o111 != 0 && !strings.Contains(name, ".")
	return sourced || bareCommand || folder == "/etc/default/" || folder == "/etc/sysconfig/"
}
